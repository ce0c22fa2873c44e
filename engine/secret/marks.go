package secret

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Marks say which parts of a content are secret, without holding them. Each is the length of a part as it is spelt
// there and a digest of its start, so it is still found after an edit around it. They are words, with spaces between them.
type Marks string

// digested is how much of a part its mark covers.
const digested = 32

func digest(part []byte) [8]byte {
	sum := sha256.Sum256(part[:min(len(part), digested)])
	return [8]byte(sum[:8])
}

// MarkAll returns the mark of a content that is secret as a whole.
func MarkAll(content []byte) Marks { return Marks(fmt.Sprintf("%d:%x", len(content), digest(content))) }

// Mark returns the marks of the added secrets that content holds.
func (s *Set) Mark(content []byte) Marks {
	var marks []string
	for _, found := range s.known(string(content)) {
		marks = append(marks, string(MarkAll(content[found.start:found.end])))
	}
	slices.Sort(marks)
	return Marks(strings.Join(slices.Compact(marks), " "))
}

// Include reports whether m has all of other.
func (m Marks) Include(other Marks) bool {
	own := strings.Fields(string(m))
	return !slices.ContainsFunc(strings.Fields(string(other)), func(mark string) bool { return !slices.Contains(own, mark) })
}

// Recall adds the parts of content that have one of the marks. It passes over words that are no marks.
func (s *Set) Recall(content []byte, marks Marks) {
	// By the number of bytes that a digest covers, and then by digest.
	lengths := map[int]map[[8]byte][]int{}
	for mark := range strings.FieldsSeq(string(marks)) {
		number, written, _ := strings.Cut(mark, ":")
		length, _ := strconv.Atoi(number)
		sum, err := hex.DecodeString(written)
		if length <= 0 || err != nil || len(sum) != 8 {
			continue
		}
		covered := min(length, digested)
		if lengths[covered] == nil {
			lengths[covered] = map[[8]byte][]int{}
		}
		lengths[covered][[8]byte(sum)] = append(lengths[covered][[8]byte(sum)], length)
	}
	for covered, byDigest := range lengths {
		for i := 0; i+covered <= len(content); i++ {
			for _, length := range byDigest[digest(content[i:i+covered])] {
				s.Add(string(content[i:min(i+length, len(content))]))
			}
		}
	}
}
