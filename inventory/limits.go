package inventory

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/spray/spray/inventory/internal/jinja"
	"github.com/spray/spray/inventory/internal/py"
	"github.com/spray/spray/inventory/internal/yamldoc"
)

// Limits lie above real use; input beyond them is refused before it costs time or memory. docs/inventory.md lists them.
const (
	maxInput       = 32 << 20 // bytes of all files, scripts' output and -e together
	maxValues      = 1_000_000
	maxDefinitions = 250_000
	maxINILine     = 1 << 20
	maxHosts       = 10_000
	maxGroups      = 20_000
	maxMentions    = 500_000 // of hosts in groups, with ranges expanded
	maxGroupDepth  = 100
	maxDirDepth    = 32
	maxWarnings    = 1000

	maxVariableValues = 100_000 // in one variable that is used
	maxRecursion      = 100     // variables whose templates wait for each other
	maxTemplateTokens = 1_000_000
	maxResults        = 64 << 20 // bytes that the templates of all hosts make
	maxListing        = 1 << 30
)

var errTooLarge = fmt.Errorf("larger than the limit of %d MiB", maxInput>>20)

// usage is what the input has taken of the limits so far.
type usage struct {
	bytes, definitions, mentions int
	values                       yamldoc.Quota
	tokens                       atomic.Int64
}

func newQuota() yamldoc.Quota { return yamldoc.Quota{Owner: "the inventory", Limit: maxValues} }

func (u *usage) addBytes(n int, at Origin) error {
	if u.bytes += n; u.bytes > maxInput {
		return at.errorf("with this, the inventory is %w", errTooLarge)
	}
	return nil
}

func (u *usage) addDefinitions(n int, at Origin) error {
	if u.definitions += n; u.definitions > maxDefinitions {
		return at.errorf("the inventory sets variables more than %d times; set those that hosts share for their group", maxDefinitions)
	}
	return nil
}

// addVariable counts a definition that no YAML or JSON has counted the values of.
func (u *usage) addVariable(v *variable) error {
	if err := u.values.Spend(1+v.size.Values, v.origin.Line); err != nil {
		return placeInFile(v.origin.File, err)
	}
	return u.addDefinitions(1, v.origin)
}

// checkSize refuses a value that is too large to be used.
func checkSize(s py.Size) error {
	switch {
	case s.Values > maxVariableValues:
		return jinja.Limitf("it holds more than %d values", maxVariableValues)
	case s.Bytes > jinja.MaxText:
		return jinja.Limitf("it holds more than %d MiB of text", jinja.MaxText>>20)
	}
	return nil
}

// readFile returns a file that is within the limit. If that is a pipe, it waits for the writer until ctx ends.
func readFile(ctx context.Context, path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	defer context.AfterFunc(ctx, func() { _ = f.Close() })()
	if info, err := f.Stat(); err == nil && info.Size() > maxInput {
		return nil, errTooLarge
	}
	data, err := io.ReadAll(io.LimitReader(f, maxInput+1))
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case len(data) > maxInput:
		return nil, errTooLarge
	}
	return data, err
}
