package vars

import (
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

// ScalarOf makes a kind of one line of text. No value with a line break or a NUL in it gets
// past here, so none can add a line to a unit, an env file or a sysctl file.
func ScalarOf[T any](name string, parse func(string) (T, bool)) Kind[T] {
	return Kind[T]{name, func(v Value) (result T, err error) {
		s, ok := v.Scalar()
		if s = strings.TrimSpace(s); strings.ContainsFunc(s, unicode.IsControl) {
			return result, &Misfit{Cause: "holds a line break or another control character", Fix: "give " + name + " on one line"}
		}
		if ok {
			result, ok = parse(s)
		}
		if !ok {
			return result, Unfit(v, name)
		}
		return result, nil
	}}
}

func TextWhere(name string, valid func(string) bool) Kind[string] {
	return ScalarOf(name, func(s string) (string, bool) { return s, valid(s) })
}

func Matching(name, pattern string) Kind[string] {
	return TextWhere(name, regexp.MustCompile("^(?:"+pattern+")$").MatchString)
}

func OneOf(choices ...string) Kind[string] {
	last := len(choices) - 1
	return TextWhere(strings.Join(choices[:last], ", ")+" or "+choices[last], func(s string) bool { return slices.Contains(choices, s) })
}

func Between(name string, least, most int) Kind[int] {
	return ScalarOf(name, func(s string) (int, bool) {
		n, err := strconv.Atoi(strings.ReplaceAll(s, "_", ""))
		return n, err == nil && n >= least && n <= most
	})
}

func ParseBool(s string) (value, ok bool) {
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

func IsDNSName(s string) bool { return len(validation.IsDNS1123Subdomain(s)) == 0 }

func IsURL(s string) bool {
	u, err := url.Parse(s)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && !strings.Contains(s, " ")
}

var (
	unchecked = Kind[Value]{"any value", func(v Value) (Value, error) { return v, nil }}
	Text      = TextWhere("text", func(string) bool { return true })
	Word      = Matching("a word", `\S+`)
	// Verbatim keeps spaces and line breaks.
	Verbatim = Kind[string]{"text", func(v Value) (string, error) {
		s, ok := v.Scalar()
		if !ok {
			return "", Unfit(v, "text")
		}
		return s, nil
	}}
	// Password drops only the line break that a block scalar or a vaulted file ends with.
	Password = Kind[string]{"text", func(v Value) (string, error) {
		s, _ := v.Scalar()
		_, err := Text.Parse(v)
		return strings.TrimRight(s, "\r\n"), err
	}}

	Boolean      = ScalarOf("true or false", ParseBool)
	Integer      = Between("a whole number", math.MinInt, math.MaxInt)
	Count        = Between("a number", 0, math.MaxInt)
	Positive     = Between("a number above 0", 1, math.MaxInt)
	Port         = Between("a port", 1, 65535)
	OptionalPort = Between("a port, or 0", 0, 65535)

	Duration = ScalarOf("a duration such as 90s", parseDuration)
	// Period is a duration that is passed on as text.
	Period = ScalarOf(Duration.Name, func(s string) (string, bool) {
		d, ok := parseDuration(s)
		return d.String(), ok
	})
	Lifetime = ScalarOf("a duration of 1h or more", func(s string) (time.Duration, bool) {
		d, ok := parseDuration(s)
		return d, ok && d >= time.Hour
	})
	Quantity = TextWhere("a quantity such as 100m or 512Mi", func(s string) bool {
		q, err := resource.ParseQuantity(s)
		return err == nil && q.Sign() >= 0
	})

	AbsolutePath = ScalarOf("an absolute path", parsePath)

	IPv4 = ScalarOf("an IPv4 address", func(s string) (netip.Addr, bool) {
		ip, err := netip.ParseAddr(s)
		return ip, err == nil && ip.Is4()
	})
	HostIP = ScalarOf("an IPv4 address that other hosts can reach", func(s string) (netip.Addr, bool) {
		ip, err := netip.ParseAddr(s)
		return ip, err == nil && ip.Is4() && !ip.IsLoopback() && !ip.IsUnspecified() && !ip.IsMulticast()
	})
	AnyIP     = TextWhere("an IP address", isIP)
	IPv4Range = ScalarOf("an IPv4 range such as 10.0.0.0/16", func(s string) (netip.Prefix, bool) {
		p, err := netip.ParsePrefix(s)
		return p.Masked(), err == nil && p.Addr().Is4()
	})
	IPAndPort = TextWhere("an address with a port", func(s string) bool {
		_, err := netip.ParseAddrPort(s)
		return err == nil || isIP(s)
	})
	DNSName = ScalarOf("a DNS name", func(s string) (string, bool) {
		s = strings.ToLower(strings.TrimSuffix(s, "."))
		return s, IsDNSName(s)
	})
	NameOrIP = ScalarOf("a DNS name or an IP address", func(s string) (string, bool) {
		s = strings.ToLower(strings.TrimSuffix(s, "."))
		return s, isIP(s) || IsDNSName(s) && strings.Trim(s, "0123456789.") != ""
	})
	certName = ScalarOf(NameOrIP.Name, func(s string) (string, bool) {
		s = strings.ToLower(strings.TrimSuffix(s, "."))
		return s, isIP(s) || IsDNSName(strings.TrimPrefix(s, "*."))
	})
	WebURL = TextWhere("an http or https URL", IsURL)

	ImageName = ScalarOf("an image path without a scheme or tag", func(s string) (string, bool) {
		s = strings.TrimRight(s, "/")
		return s, ImagePattern.MatchString(s)
	})
	ImageTag = Matching("an image tag", `\w[\w.-]{0,127}(@sha256:[0-9a-f]{64})?`)

	Words     = ListOf("a list", Word)
	CertNames = ListOf("a list of names and addresses", certName)
	AnyMap    = MapOf("a map", Text, unchecked)
)

var ImagePattern = regexp.MustCompile(`^([A-Za-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?(/[a-z0-9][a-z0-9._-]*)*$`)

var (
	plainPath = regexp.MustCompile(`^[\w./+@-]+$`)
	// PlainDir ends up in units, PATH and mount options, none of which quote alike.
	PlainDir = ScalarOf("an absolute path of letters, digits and ./_+@-", func(s string) (string, bool) {
		return path.Clean(s), path.IsAbs(s) && plainPath.MatchString(s)
	})
)

// Inside reports whether the clean path p is dir or lies under it.
func Inside(p, dir string) bool { return p == dir || strings.HasPrefix(p, dir+"/") }

var gate = Matching("Name=true or Name=false", `[A-Za-z][A-Za-z0-9]*=(?i:true|false)`)

// FeatureGates takes Kubespray's list of Name=true, and a map.
var FeatureGates = Kind[map[string]bool]{"a list of Name=true", func(v Value) (map[string]bool, error) {
	if v.Unfolded().IsMap() {
		return MapOf("a map", Word, Boolean).Parse(v)
	}
	items, err := ListOf("a list", gate).Parse(v)
	if len(items) == 0 {
		return nil, err
	}
	gates := map[string]bool{}
	for _, item := range items {
		name, on, _ := strings.Cut(item, "=")
		gates[name], _ = ParseBool(on)
	}
	return gates, nil
}}

// Argument is a flag's value; a list stands for its items with commas between them.
var Argument = Kind[string]{"text, a number or a list", func(v Value) (string, error) {
	if !v.IsList() {
		return Text.Parse(v)
	}
	items, err := ListOf("a list", Text).Parse(v)
	return strings.Join(items, ","), err
}}

var FlagName = ScalarOf("a flag's name", func(s string) (string, bool) {
	s = strings.ReplaceAll(strings.TrimLeft(s, "-"), "_", "-")
	return s, s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789-.") == ""
})
