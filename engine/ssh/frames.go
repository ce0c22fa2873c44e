package ssh

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	// The shell reads a line a byte at a time; beyond this, starting dd is cheaper.
	inlineLimit = 2 << 10
	// Each chunk counts as a heartbeat, so it must cross a slow link in time.
	chunkSize = 256 << 10
)

// escape appends data in the form that printf's %b reads, free of the bytes
// that end a line or a field.
func escape(dst, data []byte) []byte {
	for _, b := range data {
		switch {
		case b == '\n':
			dst = append(dst, `\n`...)
		case b == '\t':
			dst = append(dst, `\t`...)
		case b == '\\':
			dst = append(dst, `\\`...)
		case b < ' ' || b > '~' || b == '|':
			dst = append(dst, '\\', '0', '0'+b>>6, '0'+b>>3&7, '0'+b&7)
		default:
			dst = append(dst, b)
		}
	}
	return dst
}

// request returns a line for serve in shell.sh.
func request(op string, id uint64, fields ...[]byte) []byte {
	line := fmt.Appendf(nil, "%s|%d", op, id)
	for _, field := range fields {
		line = escape(append(line, '|'), field)
	}
	return append(line, '\n')
}

// appendRequest adds raw bytes to one of a command's files.
func appendRequest(id uint64, file string, data []byte, mark string) []byte {
	frame := request("append", id, []byte(file), []byte(strconv.Itoa(len(data))))
	return append(append(frame, data...), mark+"\n"...)
}

// reply is what the function of that name in shell.sh writes.
type reply struct {
	id             uint64
	status         string // a number, or a word from the shell itself
	stdout, stderr []byte
	intact         bool
}

func readReply(r *bufio.Reader, mark string) (reply, error) {
	var fields [5][]byte
	end := []byte(mark + "\n")
	for i := range fields {
		for !bytes.HasSuffix(fields[i], end) {
			part, err := r.ReadSlice('\n')
			if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
				return reply{}, err
			}
			fields[i] = append(fields[i], part...)
		}
		fields[i] = fields[i][:len(fields[i])-len(end)]
	}
	rep := reply{stdout: fields[2], stderr: fields[3], intact: len(fields[4]) == 0}
	number, status, _ := strings.Cut(string(fields[1]), " ")
	id, err := strconv.ParseUint(number, 10, 64)
	if err != nil {
		return reply{}, errGarbled
	}
	rep.id, rep.status = id, status
	// A daemon may have added to the files since; more than they hold came from elsewhere.
	var outSize, errSize int
	if _, err := fmt.Sscan(string(fields[4]), &outSize, &errSize); err == nil {
		rep.intact = len(rep.stdout) <= outSize && len(rep.stderr) <= errSize
	}
	return rep, nil
}

var errGarbled = errors.New("the root shell's output was garbled")
