package spec

import (
	"fmt"
	"math"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
)

// scalarOf makes a kind of one line of text. No value with a line break or a NUL in it gets
// past here, so none can add a line to a unit, an env file or a sysctl file.
func scalarOf[T any](name string, parse func(string) (T, bool)) kind[T] {
	return kind[T]{name, func(v value) (result T, err error) {
		s, ok := v.scalar()
		if s = strings.TrimSpace(s); strings.ContainsFunc(s, unicode.IsControl) {
			return result, &misfit{cause: "holds a line break or another control character", fix: "give " + name + " on one line"}
		}
		if ok {
			result, ok = parse(s)
		}
		if !ok {
			return result, unfit(v, name)
		}
		return result, nil
	}}
}

func textWhere(name string, valid func(string) bool) kind[string] {
	return scalarOf(name, func(s string) (string, bool) { return s, valid(s) })
}

func matching(name, pattern string) kind[string] {
	return textWhere(name, regexp.MustCompile("^(?:"+pattern+")$").MatchString)
}

func oneOf(choices ...string) kind[string] {
	last := len(choices) - 1
	return textWhere(strings.Join(choices[:last], ", ")+" or "+choices[last], func(s string) bool { return slices.Contains(choices, s) })
}

func between(name string, least, most int) kind[int] {
	return scalarOf(name, func(s string) (int, bool) {
		n, err := strconv.Atoi(strings.ReplaceAll(s, "_", ""))
		return n, err == nil && n >= least && n <= most
	})
}

func parseBool(s string) (value, ok bool) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "y", "t", "1":
		return true, true
	case "false", "no", "off", "n", "f", "0":
		return false, true
	}
	return false, false
}

// parseDuration reads a bare number as seconds.
func parseDuration(s string) (time.Duration, bool) {
	if _, err := strconv.ParseFloat(s, 64); err == nil {
		s += "s"
	}
	d, err := time.ParseDuration(s)
	return d, err == nil && d >= 0
}

func parsePath(s string) (string, bool) { return path.Clean(s), path.IsAbs(s) }

func isIP(s string) bool {
	ip, err := netip.ParseAddr(s)
	return err == nil && ip.Zone() == ""
}

func isDNSName(s string) bool { return len(validation.IsDNS1123Subdomain(s)) == 0 }

func isURL(s string) bool {
	u, err := url.Parse(s)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && !strings.Contains(s, " ")
}

var (
	unchecked = kind[value]{"any value", func(v value) (value, error) { return v, nil }}
	text      = textWhere("text", func(string) bool { return true })
	word      = matching("a word", `\S+`)
	// verbatim keeps spaces and line breaks.
	verbatim = kind[string]{"text", func(v value) (string, error) {
		s, ok := v.scalar()
		if !ok {
			return "", unfit(v, "text")
		}
		return s, nil
	}}
	// password drops only the line break that a block scalar or a vaulted file ends with.
	password = kind[string]{"text", func(v value) (string, error) {
		s, _ := v.scalar()
		_, err := text.parse(v)
		return strings.TrimRight(s, "\r\n"), err
	}}

	boolean      = scalarOf("true or false", parseBool)
	integer      = between("a whole number", math.MinInt, math.MaxInt)
	count        = between("a number", 0, math.MaxInt)
	positive     = between("a number above 0", 1, math.MaxInt)
	port         = between("a port", 1, 65535)
	optionalPort = between("a port, or 0", 0, 65535)

	duration = scalarOf("a duration such as 90s", parseDuration)
	// period is a duration that is passed on as text.
	period = scalarOf(duration.name, func(s string) (string, bool) {
		d, ok := parseDuration(s)
		return d.String(), ok
	})
	lifetime = scalarOf("a duration of 1h or more", func(s string) (time.Duration, bool) {
		d, ok := parseDuration(s)
		return d, ok && d >= time.Hour
	})
	quantity = textWhere("a quantity such as 100m or 512Mi", func(s string) bool {
		q, err := resource.ParseQuantity(s)
		return err == nil && q.Sign() >= 0
	})

	absolutePath = scalarOf("an absolute path", parsePath)

	ipv4 = scalarOf("an IPv4 address", func(s string) (netip.Addr, bool) {
		ip, err := netip.ParseAddr(s)
		return ip, err == nil && ip.Is4()
	})
	hostIP = scalarOf("an IPv4 address that other hosts can reach", func(s string) (netip.Addr, bool) {
		ip, err := netip.ParseAddr(s)
		return ip, err == nil && ip.Is4() && !ip.IsLoopback() && !ip.IsUnspecified() && !ip.IsMulticast()
	})
	anyIP     = textWhere("an IP address", isIP)
	ipv4Range = scalarOf("an IPv4 range such as 10.0.0.0/16", func(s string) (netip.Prefix, bool) {
		p, err := netip.ParsePrefix(s)
		return p.Masked(), err == nil && p.Addr().Is4()
	})
	ipAndPort = textWhere("an address with a port", func(s string) bool {
		_, err := netip.ParseAddrPort(s)
		return err == nil || isIP(s)
	})
	dnsName = scalarOf("a DNS name", func(s string) (string, bool) {
		s = strings.ToLower(strings.TrimSuffix(s, "."))
		return s, isDNSName(s)
	})
	nameOrIP = scalarOf("a DNS name or an IP address", func(s string) (string, bool) {
		s = strings.ToLower(strings.TrimSuffix(s, "."))
		return s, isIP(s) || isDNSName(s) && strings.Trim(s, "0123456789.") != ""
	})
	certName = scalarOf(nameOrIP.name, func(s string) (string, bool) {
		s = strings.ToLower(strings.TrimSuffix(s, "."))
		return s, isIP(s) || isDNSName(strings.TrimPrefix(s, "*."))
	})
	webURL = textWhere("an http or https URL", isURL)

	imageName = scalarOf("an image path without a scheme or tag", func(s string) (string, bool) {
		s = strings.TrimRight(s, "/")
		return s, imagePattern.MatchString(s)
	})
	imageTag = matching("an image tag", `\w[\w.-]{0,127}(@sha256:[0-9a-f]{64})?`)

	words     = listOf("a list", word)
	certNames = listOf("a list of names and addresses", certName)
	anyMap    = mapOf("a map", text, unchecked)
)

var imagePattern = regexp.MustCompile(`^([A-Za-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?(/[a-z0-9][a-z0-9._-]*)*$`)

// sharedDirs hold other programs' files, so the cluster cannot own them.
var sharedDirs = strings.Fields(`/ /bin /boot /dev /etc /etc/ssl /etc/pki /etc/ssh /etc/systemd /etc/systemd/system /home /lib /lib64 /media /mnt /opt /proc /root
	/run /sbin /srv /sys /tmp /usr /usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/local /usr/local/bin /usr/local/etc /usr/local/lib /usr/local/sbin /usr/local/share
	/var/local /var/opt /var/www /usr/sbin /usr/share /var /var/backups /var/cache /var/lib /var/lib/docker /var/lib/kubelet /var/log /var/run /var/tmp`)

var (
	plainPath = regexp.MustCompile(`^[\w./+@-]+$`)
	// plainDir ends up in units, PATH and mount options, none of which quote alike.
	plainDir = scalarOf("an absolute path of letters, digits and ./_+@-", func(s string) (string, bool) {
		return path.Clean(s), path.IsAbs(s) && plainPath.MatchString(s)
	})
	// ownDir is a directory that reset deletes.
	ownDir = kind[string]{"a directory of its own", func(v value) (string, error) {
		dir, err := plainDir.parse(v)
		if err == nil && (slices.Contains(sharedDirs, canonical(dir)) || path.Dir(dir) == "/home" || inside(dir, "/proc") || inside(dir, "/sys") || inside(dir, "/dev")) {
			return "", &misfit{cause: fmt.Sprintf("%s holds other files, and reset would delete them", dir), fix: "give a directory of its own"}
		}
		return dir, err
	}}
)

// inside reports whether the clean path p is dir or lies under it.
func inside(p, dir string) bool { return p == dir || strings.HasPrefix(p, dir+"/") }

var gate = matching("Name=true or Name=false", `[A-Za-z][A-Za-z0-9]*=(?i:true|false)`)

// featureGates takes Kubespray's list of Name=true, and a map.
var featureGates = kind[map[string]bool]{"a list of Name=true", func(v value) (map[string]bool, error) {
	if v.unfolded().isMap() {
		return mapOf("a map", word, boolean).parse(v)
	}
	items, err := listOf("a list", gate).parse(v)
	if len(items) == 0 {
		return nil, err
	}
	gates := map[string]bool{}
	for _, item := range items {
		name, on, _ := strings.Cut(item, "=")
		gates[name], _ = parseBool(on)
	}
	return gates, nil
}}

// argument is a flag's value; a list stands for its items with commas between them.
var argument = kind[string]{"text, a number or a list", func(v value) (string, error) {
	if !v.isList() {
		return text.parse(v)
	}
	items, err := listOf("a list", text).parse(v)
	return strings.Join(items, ","), err
}}

var flagName = scalarOf("a flag's name", func(s string) (string, bool) {
	s = strings.ReplaceAll(strings.TrimLeft(s, "-"), "_", "-")
	return s, s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789-.") == ""
})
