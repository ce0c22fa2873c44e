package ssh

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// login chooses what to offer one server, and remembers it for the error.
type login struct {
	target   *target
	hostKey  *hostKeyCheck
	clock    *clock
	keys     []identity
	tried    []string
	problems []string
	allowed  []string
	asked    bool // a password method has been started
	sent     bool // and the password has gone out
}

// keysBeforePassword leaves the password within sshd's default MaxAuthTries of 6.
const keysBeforePassword = 4

var errLoginRefused = errors.New("refused the login")

func (l *login) next(c *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	l.allowed = c.AllowedMethods
	keysLeft := len(l.keys) > 0 && l.may("publickey", "pubkeyauthentication")
	if !keysLeft || len(l.tried) >= keysBeforePassword {
		if method := l.passwordMethod(); method != nil {
			return method, nil
		}
	}
	if !keysLeft {
		return nil, errLoginRefused
	}
	id := l.keys[0]
	l.keys, l.tried = l.keys[1:], append(l.tried, id.label)
	return ssh.PublicKeysCallback(func() ([]ssh.Signer, error) { return l.offer(id) }), nil
}

func (l *login) may(method, option string) bool {
	preferred := l.target.settings.get("preferredauthentications")
	return slices.Contains(l.allowed, method) && !l.target.settings.no(option) &&
		(preferred == "" || slices.Contains(strings.Split(preferred, ","), method))
}

// passwordMethod sends the password once at most: failures lock accounts.
func (l *login) passwordMethod() ssh.AuthMethod {
	if l.asked || l.target.password == "" {
		return nil
	}
	var method ssh.AuthMethod
	switch {
	case l.hostKey.distrust:
		l.problems = append(l.problems, "the password is not sent to a host whose key has changed")
	case l.may("password", "passwordauthentication"):
		l.sent, method = true, ssh.Password(l.target.password)
	case l.may("keyboard-interactive", "kbdinteractiveauthentication"):
		method = ssh.KeyboardInteractive(l.answer)
	default:
		return nil
	}
	if l.asked = true; method != nil {
		l.tried = append(l.tried, "the password")
	}
	return method
}

func (l *login) answer(_, _ string, questions []string, echo []bool) ([]string, error) {
	answers := make([]string, len(questions))
	for i, question := range questions {
		if l.sent || echo[i] {
			l.problems = append(l.problems, fmt.Sprintf("the server asks %q, which spray cannot answer", question))
			return nil, errLoginRefused
		}
		l.sent, answers[i] = true, l.target.password
	}
	return answers, nil
}

func (l *login) offer(id identity) ([]ssh.Signer, error) {
	unlock := func() (ssh.Signer, error) {
		defer l.clock.pause()() // a person may be typing
		signer, err := id.unlock()
		if err != nil {
			l.problems = append(l.problems, fmt.Sprintf("the key %s is unusable: %v", id.label, err))
		}
		return signer, err
	}
	if id.public == nil {
		signer, err := unlock()
		return []ssh.Signer{signer}, err
	}
	return []ssh.Signer{lateSigner{id.public, func(rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
		signer, err := unlock()
		if err != nil {
			return nil, err
		}
		if s, ok := signer.(ssh.AlgorithmSigner); ok {
			return s.SignWithAlgorithm(rand, data, algorithm)
		}
		return signer.Sign(rand, data)
	}}}, nil
}

func (l *login) refusal() error {
	tried := "no key or password to try"
	if len(l.tried) > 0 {
		tried = "tried " + strings.Join(l.tried, ", ")
	}
	details := append([]string{tried, "it accepts " + strings.Join(l.allowed, ", ")}, l.problems...)
	err := fmt.Errorf("%s %w as %s (%s); check ansible_user, and give a key with --private-key or a password with -k",
		l.target.address(), errLoginRefused, l.target.user, strings.Join(details, "; "))
	if l.sent {
		return finalError{err}
	}
	return err
}
