package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

var (
	bracketedHost = regexp.MustCompile(`^\[(.+)\]:([0-9]+)$`)
	hostWithPort  = regexp.MustCompile(`^((?:[^:\[\]]|\[[^\]]*\])*):([0-9]+)$`)
	hostRange     = regexp.MustCompile(`\[(?:[a-zA-Z]:[a-zA-Z]|[0-9]+:[0-9]+|[0-9a-fA-F]+:[0-9a-fA-F]+)(?::[0-9]+)?\]`)
	hostName      = regexp.MustCompile(`^[\pL\pN_](?:[\pL\pN_-]*[\pL\pN])?(?:\.[\pL\pN_](?:[\pL\pN_-]*[\pL\pN])?)*$`)
)

// isAddress reports whether s, ranges aside, is a host name or an IP address.
func isAddress(s string) bool {
	s = hostRange.ReplaceAllString(s, "0")
	_, err := netip.ParseAddr(s)
	return err == nil || hostName.MatchString(s)
}

// splitPort cuts ":22" off an address. As in Ansible, anything else (such as user@host:22) stays whole.
func splitPort(s string) (name string, port int, err error) {
	if !strings.Contains(s, ":") {
		return s, 0, nil
	}
	for _, form := range []*regexp.Regexp{bracketedHost, hostWithPort} {
		if m := form.FindStringSubmatch(s); m != nil && isAddress(m[1]) {
			if port, err = strconv.Atoi(m[2]); err != nil || port > 65535 {
				return "", 0, fmt.Errorf("the port of %q is above 65535", s)
			}
			return m[1], port, nil
		}
	}
	return s, 0, nil
}

// addHosts adds every host that pattern, such as "node[01:20]:2222", stands for.
func (inv *Inventory) addHosts(pattern string, g *group, at Origin, file string, variables []*variable) error {
	if err := checkInvisible(pattern, at); err != nil {
		return err
	}
	pattern, port, err := splitPort(pattern)
	if err != nil {
		return at.wrap(err)
	}
	names, err := expandRanges(pattern)
	if err != nil {
		return at.errorf("host %q: %w", pattern, err)
	}
	if len(names) == 0 {
		inv.warn(at, "%q names no host, because its range runs backwards", pattern)
	}
	if err := inv.used.addDefinitions(max(0, len(names)-1)*len(variables), at); err != nil {
		return err
	}
	for _, name := range names {
		h, err := inv.ensureHost(name, port, g, at, file)
		if err != nil {
			return err
		}
		h.inline.set(variables...)
	}
	return nil
}

var errTooManyHosts = fmt.Errorf("the range makes more than %d hosts", maxHosts)

func expandRanges(pattern string) ([]string, error) {
	if len(pattern) > 1024 {
		return nil, errors.New("the name is longer than 1024 characters")
	}
	names := []string{""}
	for {
		head, rest, found := strings.Cut(pattern, "[")
		values := []string{""}
		if found {
			bounds, tail, closed := strings.Cut(rest, "]")
			if !closed {
				return nil, errors.New("a range has no closing ]")
			}
			var err error
			if values, err = rangeValues(bounds); err != nil {
				return nil, err
			}
			pattern = tail
		}
		if len(names)*len(values) > maxHosts {
			return nil, errTooManyHosts
		}
		next := make([]string, 0, len(names)*len(values))
		for _, name := range names {
			for _, value := range values {
				next = append(next, name+head+value)
			}
		}
		if names = next; !found {
			return names, nil
		}
	}
}

func rangeValues(text string) (values []string, err error) {
	const letters = lowercase + uppercase
	bounds := strings.Split(text, ":")
	if len(bounds) < 2 || len(bounds) > 3 || bounds[1] == "" {
		return nil, errors.New("a range is written [first:last] or [first:last:step]")
	}
	first, last, step := cmp.Or(bounds[0], "0"), bounds[1], 1
	if len(bounds) == 3 {
		if step, err = strconv.Atoi(bounds[2]); err != nil || step < 1 || step > 1<<30 {
			return nil, errors.New("a range's step must be a positive number")
		}
	}
	if from, to := strings.Index(letters, first), strings.Index(letters, last); from >= 0 && to >= 0 {
		if from > to {
			return nil, errors.New("the range runs backwards")
		}
		for i := from; i <= to; i += step {
			values = append(values, letters[i:i+1])
		}
		return values, nil
	}
	width := 0
	if len(first) > 1 && first[0] == '0' {
		if width = len(first); len(last) != width {
			return nil, errors.New("a zero-padded range needs bounds of equal length, such as [01:10]")
		}
	}
	from, err1 := strconv.ParseUint(first, 10, 62)
	to, err2 := strconv.ParseUint(last, 10, 62)
	switch {
	case errors.Is(err2, strconv.ErrRange):
		return nil, errTooManyHosts
	case err1 != nil || err2 != nil:
		return nil, errors.New("a range's bounds must be two numbers or two letters")
	case to > from && (to-from)/uint64(step) >= maxHosts:
		return nil, errTooManyHosts
	}
	for i := from; i <= to; i += uint64(step) {
		values = append(values, fmt.Sprintf("%0*d", width, i))
	}
	return values, nil
}
