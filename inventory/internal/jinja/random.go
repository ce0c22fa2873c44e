package jinja

import (
	"crypto/sha512"
	"math/big"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/spray/spray/inventory/internal/py"
)

func init() {
	register(map[string]filter{
		"random": func(r *run, v any, a arguments) any {
			below := r.generator(a.get(2, "seed", nil))
			if end, ok := v.(int); ok {
				v = rangeOf(r, arguments{list: []any{a.get(0, "start", 0), end, a.get(1, "step", 1)}})
			}
			items := r.items(v)
			if len(items) == 0 {
				fail("random has nothing to choose from")
			}
			return items[below(len(items))]
		},
		"shuffle": func(r *run, v any, a arguments) any {
			below, items := r.generator(a.get(0, "seed", nil)), slices.Clone(r.items(v))
			for i := len(items) - 1; i > 0; i-- {
				j := below(i + 1)
				items[i], items[j] = items[j], items[i]
			}
			return py.NewList(items...)
		},
	})
}

// generator returns a source of the numbers that Python's random.Random(seed) draws, so that a value
// which is seeded with a host's name stays the same when Ansible is replaced.
func (r *run) generator(seed any) (below func(n int) int) {
	if seed == nil {
		r.ctx.PerHost()
		return rand.IntN
	}
	r.spend(1000)
	text := r.scanText(seed)
	sum := sha512.Sum512([]byte(text))
	n := new(big.Int).SetBytes(append([]byte(text), sum[:]...))
	if i, ok := seed.(int); ok {
		n.Abs(big.NewInt(int64(i)))
	}
	key := make([]uint32, max(1, (n.BitLen()+31)/32))
	for i, b := range slices.Backward(n.Bytes()) {
		at := (n.BitLen()+7)/8 - 1 - i
		key[at/4] |= uint32(b) << (8 * (at % 4))
	}
	t := newTwister(key)
	return func(n int) int {
		for {
			if drawn := int(t.next() >> (32 - bits.Len(uint(n)))); drawn < n {
				return drawn
			}
		}
	}
}

// twister is the Mersenne Twister MT19937.
type twister struct {
	state [twisterSize]uint32
	at    int
}

const twisterSize = 624

func newTwister(key []uint32) *twister {
	t := &twister{}
	s := &t.state
	s[0] = 19650218
	for i := 1; i < twisterSize; i++ {
		s[i] = 1812433253*(s[i-1]^s[i-1]>>30) + uint32(i)
	}
	i := 1
	mix := func(factor, add uint32) {
		s[i] = (s[i] ^ (s[i-1]^s[i-1]>>30)*factor) + add
		if i++; i == twisterSize {
			s[0], i = s[twisterSize-1], 1
		}
	}
	for k := range max(twisterSize, len(key)) {
		mix(1664525, key[k%len(key)]+uint32(k%len(key)))
	}
	for range twisterSize - 1 {
		mix(1566083941, -uint32(i))
	}
	s[0] = 1 << 31
	return t
}

func (t *twister) next() uint32 {
	s, i := &t.state, t.at
	t.at = (i + 1) % twisterSize
	y := s[i]&(1<<31) | s[t.at]&(1<<31-1)
	s[i] = s[(i+397)%twisterSize] ^ y>>1 ^ (y&1)*0x9908b0df
	y = s[i] ^ s[i]>>11
	y ^= y << 7 & 0x9d2c5680
	y ^= y << 15 & 0xefc60000
	return y ^ y>>18
}
