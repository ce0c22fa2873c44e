package secret

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const secretEnding = `(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|(?:api|access|secret|private|license)[-_]?key|auth(?:orization)?)`

var (
	secretName = regexp.MustCompile(`(?i)` + secretEnding + `$`)
	// reference matches the names under which charts take the name of a Secret.
	reference  = regexp.MustCompile(`(?i)(?:existing|pull|tls|cert).*secret$`)
	assignment = regexp.MustCompile(`(?i)` + secretEnding + `=("[^"\n]+"|'[^'\n]+'|[^\s,;&"']+)`)
	login      = regexp.MustCompile(`://([^/\s]+)@`)
)

// InSetting returns what a setting gives away as secret by its form: a value whose name ends in a word such as password
// or token, such an assignment within a value, and the password in an address, or the user if that stands alone.
func InSetting(name, value string) (secrets []string) {
	if secretName.MatchString(name) && !reference.MatchString(name) && !switchOrPath(value) {
		secrets = append(secrets, value)
	}
	if strings.Contains(value, "=") {
		for _, match := range assignment.FindAllStringSubmatch(value, -1) {
			if given := strings.Trim(match[1], `"'`); !switchOrPath(given) {
				secrets = append(secrets, given)
			}
		}
	}
	if strings.Contains(value, "@") {
		for _, match := range login.FindAllStringSubmatch(value, -1) {
			written := match[1]
			if _, password, _ := strings.Cut(written, ":"); password != "" {
				written = password
			}
			secrets = append(secrets, written)
			if meant, err := url.PathUnescape(written); err == nil && meant != written {
				secrets = append(secrets, meant)
			}
		}
	}
	return secrets
}

var filePath = regexp.MustCompile(`^(?:/[\w.-]+){2,}$`)

func switchOrPath(value string) bool {
	_, err := strconv.ParseBool(value)
	return err == nil || value == "" || filePath.MatchString(value) && !hasRandomWord(value)
}

const (
	amount   = `-?\d{1,5}(?:\.\d{1,5})*(?:(?:ns|us|ms|s|m|h)(?:\d{1,2}[ms])*|[kKMGT]i?B?|%)?`
	hostName = `[a-z][a-z0-9-]*(?:\.[a-z][a-z0-9-]*)`
)

var (
	// plainPair matches a feature gate, a threshold and a reservation, and digests.
	plainPair = regexp.MustCompile(`[A-Za-z][\w.-]*[=<](?:true|false|` + amount + `)(?:,|$)|@sha256:[[:xdigit:]]{64}|/\.spray-v\d+-\w+`)
	plainPart = regexp.MustCompile(`^(?:(?i:true|false|null|infinity)|v?` + amount + `|\d{1,5}-\d{1,5}|TLS_[A-Z0-9_]+|VersionTLS\d+|\d{4}-\d\d-\d\d(?:T[\d:]+Z)?` +
		`|(?:[a-z]+://[\w.:-]*|` + hostName + `+(?::\d+)?)?/[\w./:@*-]*|[a-z]+://[\w.:-]+|` + hostName + `{2,}(?::\d+)?|[a-z.]*:\d{1,5}|[^A-Za-z0-9]{1,2})$`)
	separators = regexp.MustCompile(`[\s,;="'{}()\[\]]+`)

	// structural matches the fields that say what a part of a Kubernetes object is, and not what it holds.
	structural = regexp.MustCompile(`^(?:name|namespace|kind|apiVersion|apiGroups?|resources|verbs|type|key|operator|effect|protocol|scheme|command|image|app|` +
		`k8s-app|component|tier|add|drop|serviceAccount|fieldPath|\w+(?:Name|Names|Policy|Mode))$|\.io/`)
	nameLike = regexp.MustCompile(`^[A-Za-z]{1,40}(?:\d(?:alpha|beta|s)?\d?)?(?:[-_.,/:][A-Za-z]{0,40}\d{0,3})*$`)
)

func partsOf(text string) []string { return separators.Split(text, -1) }

// plain reports whether a value has only parts that are known, or that no password looks like.
func plain(value string, known map[string]bool) bool {
	return !slices.ContainsFunc(partsOf(plainPair.ReplaceAllString(value, " ")), func(part string) bool {
		return part != "" && !known[part] && !isAddress(part) && !isSize(part) && (!plainPart.MatchString(part) || hasRandomWord(part))
	})
}

// Plain reports whether a value is made of what no password looks like: switches, numbers, paths and addresses.
func Plain(value string) bool { return plain(value, nil) }

var unusual = regexp.MustCompile(`[^\w .,:/=<@%+*-]`)

// AddLikely adds the values of a file that look like passwords. It is for
// settings that are taken from another installer's files, with no word on which are secret.
func (s *Set) AddLikely(file string, content []byte) {
	for _, set := range settingsOf(file, string(content)) {
		for _, secret := range InSetting(set.name, set.value) {
			s.Add(secret)
		}
		if set.name != "" && !Plain(set.value) && (hasRandomWord(set.value) || unusual.MatchString(set.value)) {
			s.Add(set.value)
		}
	}
}

func hasRandomWord(text string) bool {
	return slices.ContainsFunc(word.FindAllString(text, -1), random)
}

func isAddress(text string) bool {
	_, errAddress := netip.ParseAddr(text)
	_, errPort := netip.ParseAddrPort(text)
	_, errRange := netip.ParsePrefix(text)
	return errAddress == nil || errPort == nil || errRange == nil
}

// isSize reports whether text is a round number, which a numeric password is unlikely to be.
func isSize(text string) bool {
	n, err := strconv.Atoi(text)
	return err == nil && (n%1000 == 0 || n%1024 == 0)
}
