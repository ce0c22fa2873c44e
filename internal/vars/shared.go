package vars

import (
	"bytes"
	"encoding/json"
	"sync/atomic"

	"github.com/spray/spray/inventory"
)

// A template over all hosts gives each of them one long value. To encode and parse that for each would cost the square of the hosts.

// longValue is the length of text from which a value's encoding is kept.
const longValue = 1024

// encodingKey tells long values apart. Text and a list may be spelt alike.
type encodingKey struct {
	name   string
	origin inventory.Origin
	isText bool
}

type encoding struct {
	text string
	json []byte
}

// encode returns a variable's value as JSON, and notes the secrets in it. Hosts with the same long value share the result.
func (p *Pass) encode(name string, v inventory.Value) ([]byte, error) {
	_, isText := v.Data.(string)
	key := encodingKey{name, v.Origin, isText}
	if last, ok := p.encodings[key]; ok && last.text == v.Text {
		return last.json, nil
	}
	p.hideSecretsIn("", v.Data)
	data, err := json.Marshal(v.Data)
	if err == nil && len(v.Text) >= longValue {
		if p.encodings == nil {
			p.encodings = map[encodingKey]encoding{}
		}
		p.encodings[key] = encoding{v.Text, data}
	}
	return data, err
}

// Shared returns k with a memory of the last long value that it has parsed. The hosts that have that value share the result,
// so the caller must not change it.
func Shared[T any](k Kind[T]) Kind[T] {
	type parsed struct {
		json   []byte
		result T
		err    error
	}
	var last atomic.Pointer[parsed]
	return Kind[T]{k.Name, func(v Value) (T, error) {
		if known := last.Load(); known != nil && bytes.Equal(known.json, v.JSON) {
			return known.result, known.err
		}
		result, err := k.Parse(v)
		if len(v.JSON) >= longValue {
			last.Store(&parsed{v.JSON, result, err})
		}
		return result, err
	}}
}
