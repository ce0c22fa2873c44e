package ssh

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/internal/shellwords"
)

// SplitArgs splits a string such as ansible_ssh_common_args into words, with a
// POSIX shell's quoting and none of its expansions.
func SplitArgs(s string) ([]string, error) {
	words, err := shellwords.Split(s)
	if err != nil {
		return nil, fmt.Errorf("in the SSH arguments, %w", err)
	}
	return words, nil
}

// option is one OpenSSH setting. The key is in lower case.
type option struct {
	key   string
	words []string // never empty
}

// parseOption reads "Key value" or "Key=value".
func parseOption(line string) (option, error) {
	line = strings.TrimSpace(line)
	end := strings.IndexAny(line, " \t=")
	if end <= 0 {
		return option{}, fmt.Errorf("the SSH option %q needs the form Name=value", line)
	}
	o := option{key: strings.ToLower(line[:end])}
	value := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line[end:]), "="))
	var err error
	switch {
	case value == "":
	case strings.HasSuffix(o.key, "command"): // a shell splits these
		o.words = []string{value}
	default:
		if o.words, err = shellwords.BeforeComment(value); err != nil {
			err = fmt.Errorf("in the SSH option %s, %w", line[:end], err)
		}
	}
	if err == nil && len(o.words) == 0 {
		err = fmt.Errorf("the SSH option %s has no value", line[:end])
	}
	return o, err
}

// commandLine is what the arguments of an ssh command say.
type commandLine struct {
	options  []option
	file     string   // -F
	forward  string   // -W
	operands []string // the destination and the command
	ignored  []string // what would change OpenSSH's behaviour, and does not change spray's
}

var (
	flagOptions = map[byte]string{'i': "identityfile", 'J': "proxyjump", 'l': "user", 'p': "port"}

	honouredOptions = strings.Fields(`addressfamily certificatefile connecttimeout globalknownhostsfile
		hashknownhosts hostkeyalias hostname identitiesonly identityagent identityfile kbdinteractiveauthentication
		passwordauthentication port preferredauthentications proxycommand proxyjump pubkeyauthentication
		stricthostkeychecking user userknownhostsfile`)

	// These tune things that spray has no use for, or does in its own way.
	harmlessOptions = strings.Fields(`addkeystoagent batchmode checkhostip compression connectionattempts
		controlmaster controlpath controlpersist forwardagent forwardx11 loglevel numberofpasswordprompts requesttty
		sendenv serveralivecountmax serveraliveinterval tcpkeepalive updatehostkeys usekeychain`)
)

const (
	flagsWithValue = "BDEFIJLOPQRSWbceilmopw"
	harmlessFlags  = "ACNTXYakqtvx"
	otherFlags     = "GKMVfgnsy"
)

func parseArgs(args []string) (commandLine, error) {
	var cl commandLine
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if len(arg) < 2 || arg[0] != '-' {
			cl.operands = append(cl.operands, arg)
			continue
		}
		for rest := arg[1:]; rest != ""; {
			flag, value := rest[0], ""
			rest = rest[1:]
			if strings.IndexByte(flagsWithValue, flag) >= 0 {
				if value, rest = rest, ""; value == "" {
					if i++; i == len(args) {
						return cl, fmt.Errorf("the SSH argument -%c needs a value", flag)
					}
					value = args[i]
				}
			}
			if err := cl.add(flag, value); err != nil {
				return cl, err
			}
		}
	}
	return cl, nil
}

func (cl *commandLine) add(flag byte, value string) error {
	switch {
	case flag == 'o':
		o, err := parseOption(value)
		if err != nil {
			return err
		}
		cl.options = append(cl.options, o)
		off := strings.EqualFold(o.words[0], "no") && strings.HasPrefix(o.key, "gssapi")
		if !off && !slices.Contains(honouredOptions, o.key) && !slices.Contains(harmlessOptions, o.key) {
			cl.ignored = append(cl.ignored, "-o "+o.key)
		}
	case flagOptions[flag] != "":
		cl.options = append(cl.options, option{flagOptions[flag], []string{value}})
	case flag == '4':
		cl.options = append(cl.options, option{"addressfamily", []string{"inet"}})
	case flag == '6':
		cl.options = append(cl.options, option{"addressfamily", []string{"inet6"}})
	case flag == 'F':
		cl.file = value
	case flag == 'W':
		cl.forward = value
	case strings.IndexByte(flagsWithValue+otherFlags, flag) >= 0:
		cl.ignored = append(cl.ignored, "-"+string(flag))
	case strings.IndexByte(harmlessFlags, flag) < 0:
		return fmt.Errorf("-%c is not an option of ssh; check the host's SSH arguments", flag)
	}
	return nil
}
