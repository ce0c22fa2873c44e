package ssh

import (
	"bufio"
	"strings"
	"testing"
)

func TestReadReply(t *testing.T) {
	for text, intact := range map[string]bool{
		"noise M\n7 0M\nout\nM\nerrM\nM\n":    true,
		"M\n7 0M\nout\nM\nerrM\n4\n9M\n":      true,
		"M\n7 0M\nout\nM\nerrM\n3\n3M\n":      false,
		"M\n7 0M\nout\nM\nerrM\nlostM\n":      false,
		"M\n7 0M\nout\nM\nerrM\nBroadcastM\n": false,
	} {
		rep, err := readReply(bufio.NewReader(strings.NewReader(text)), "M")
		if err != nil || rep.id != 7 || rep.status != "0" || string(rep.stdout) != "out\n" || string(rep.stderr) != "err" || rep.intact != intact {
			t.Errorf("%q gave %+v, %v", text, rep, err)
		}
	}
	for _, text := range []string{"M\n7 0M\nout", "M\nwhat M\nM\nM\nM\n"} {
		if rep, err := readReply(bufio.NewReader(strings.NewReader(text)), "M"); err == nil {
			t.Errorf("%q gave %+v", text, rep)
		}
	}
}
