package vars

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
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

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/release"
)

// ScalarOf returns the kind of one line of text that parse accepts. It refuses a line break or a NUL,
// so that no value can add a line to a unit, an env file or a sysctl file.
func ScalarOf[T any](name string, parse func(string) (T, bool)) Kind[T] {
	return Kind[T]{name, func(v Value) (result T, err error) {
		s, ok := v.Scalar()
		if s = strings.TrimSpace(s); strings.ContainsFunc(s, unicode.IsControl) {
			return result, &ValueError{Cause: "holds a line break or another control character", Fix: "give " + name + " on one line"}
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

// TextWhere returns the kind of text that valid accepts.
func TextWhere(name string, valid func(string) bool) Kind[string] {
	return ScalarOf(name, func(s string) (string, bool) { return s, valid(s) })
}

// Matching returns the kind of text that the pattern matches as a whole.
func Matching(name, pattern string) Kind[string] {
	return TextWhere(name, regexp.MustCompile("^(?:"+pattern+")$").MatchString)
}

// OneOf returns the kind of text that is one of the choices.
func OneOf(choices ...string) Kind[string] {
	last := len(choices) - 1
	return TextWhere(strings.Join(choices[:last], ", ")+" or "+choices[last], func(s string) bool { return slices.Contains(choices, s) })
}

// Between returns the kind of a whole number from least to most.
func Between(name string, least, most int) Kind[int] {
	return ScalarOf(name, func(s string) (int, bool) {
		n, err := strconv.Atoi(strings.ReplaceAll(s, "_", ""))
		return n, err == nil && n >= least && n <= most
	})
}

// ParseBool reads a boolean in any of Ansible's spellings.
func ParseBool(s string) (value, ok bool) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "y", "t", "1":
		return true, true
	case "false", "no", "off", "n", "f", "0":
		return false, true
	}
	return false, false
}

// ParseDuration reads a duration that is not negative. It takes a bare number as seconds.
func ParseDuration(s string) (time.Duration, bool) {
	if _, err := strconv.ParseFloat(s, 64); err == nil {
		s += "s"
	}
	d, err := time.ParseDuration(s)
	return d, err == nil && d >= 0
}

func isIP(s string) bool {
	ip, err := netip.ParseAddr(s)
	return err == nil && ip.Zone() == ""
}

// IsDNSName reports whether s is a lower-case DNS name.
func IsDNSName(s string) bool { return len(validation.IsDNS1123Subdomain(s)) == 0 }

// IsURL reports whether s is an http or https URL.
func IsURL(s string) bool {
	u, err := url.Parse(s)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && !strings.Contains(s, " ")
}

// The common kinds.
var (
	unchecked = Kind[Value]{"any value", func(v Value) (Value, error) { return v, nil }}
	Text      = TextWhere("text", func(string) bool { return true })
	Word      = Matching("a word", `\S+`)
	// Verbatim keeps spaces and line breaks.
	Verbatim = verbatimOf("text", func(s string) (string, error) { return s, nil })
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

	Duration = ScalarOf("a duration such as 90s", ParseDuration)
	// Period is a duration that is passed on as text.
	Period = ScalarOf(Duration.Name, func(s string) (string, bool) {
		d, ok := ParseDuration(s)
		return d.String(), ok
	})
	Lifetime = ScalarOf("a duration of 1h or more", func(s string) (time.Duration, bool) {
		d, ok := ParseDuration(s)
		return d, ok && d >= time.Hour
	})
	Quantity = TextWhere("a quantity such as 100m or 512Mi", func(s string) bool {
		q, err := resource.ParseQuantity(s)
		return err == nil && q.Sign() >= 0
	})

	AbsolutePath = ScalarOf("an absolute path", func(s string) (string, bool) { return path.Clean(s), path.IsAbs(s) })
	// PlainDir is a path that needs no quoting. It ends up in units, PATH and mount options, none of which quote alike.
	PlainDir = ScalarOf("an absolute path of letters, digits and ./_+@-", func(s string) (string, bool) {
		return path.Clean(s), path.IsAbs(s) && plainPath.MatchString(s)
	})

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

// ImagePattern matches an image's name without a tag.
var ImagePattern = regexp.MustCompile(`^([A-Za-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?(/[a-z0-9][a-z0-9._-]*)*$`)

var plainPath = regexp.MustCompile(`^[\w./+@-]+$`)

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

// FlagName is a flag's name. It drops leading dashes, and reads underscores as dashes.
var FlagName = ScalarOf("a flag's name", func(s string) (string, bool) {
	s = strings.ReplaceAll(strings.TrimLeft(s, "-"), "_", "-")
	return s, s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789-.") == ""
})

// The kinds that only one or two variables have.
var (
	labelKey   = TextWhere("a label key such as example.com/role", func(s string) bool { return len(validation.IsQualifiedName(s)) == 0 })
	labelValue = TextWhere("up to 63 letters, digits and -_.", func(s string) bool { return len(validation.IsValidLabelValue(s)) == 0 })
	Labels     = MapOf("a map of label to value", labelKey, labelValue)

	Selector = TextWhere("a label selector", func(s string) bool {
		_, err := k8slabels.Parse(s)
		return err == nil
	})
	Regexp = TextWhere("a regular expression", func(s string) bool {
		_, err := regexp.Compile(s)
		return err == nil
	})

	// ProxyURL adds http:// where there is no scheme, as a proxy is often written.
	ProxyURL = ScalarOf("a URL", func(s string) (string, bool) {
		if !strings.Contains(s, "://") {
			s = "http://" + s
		}
		scheme, rest, _ := strings.Cut(s, "://")
		return s, slices.Contains([]string{"http", "https", "socks5", "socks5h"}, scheme) && IsURL("http://"+rest)
	})

	PortRange = TextWhere("ports such as 30000-32767", func(s string) bool {
		low, high := PortBounds(s)
		return low > 0 && low <= high && high <= 65535
	})

	Timeout = ScalarOf("a duration above 0, such as 90s", func(s string) (time.Duration, bool) {
		d, ok := ParseDuration(s)
		return d, ok && d > 0
	})
	GracePeriod = ScalarOf("seconds, or -1 for the pod's own", func(s string) (time.Duration, bool) {
		if s == "-1" {
			return -time.Second, true
		}
		return ParseDuration(s)
	})
	Share = Matching("a number or a percentage", `[1-9]\d{0,8}|(100|[1-9]\d?)%`)

	VolumeName = TextWhere("lower-case letters, digits and dashes", isDNSLabel)

	CipherSuites = ListOf("a list of cipher suites", TextWhere("a cipher suite by its IANA name", func(s string) bool {
		// Kubernetes also takes the ChaCha20 suites without their hash.
		return slices.ContainsFunc(append(tls.CipherSuites(), tls.InsecureCipherSuites()...), func(c *tls.CipherSuite) bool {
			return c.Name == s || strings.HasSuffix(s, "POLY1305") && c.Name == s+"_SHA256"
		})
	}))

	Certificate = Kind[[]byte]{"a PEM certificate, plain or in base64", func(v Value) ([]byte, error) {
		s, _ := v.Scalar()
		data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(s), ""))
		if err != nil {
			data = []byte(s)
		}
		if !x509.NewCertPool().AppendCertsFromPEM(data) {
			return nil, &ValueError{Cause: "holds no certificate", Fix: "give one in PEM form, plain or in base64"}
		}
		return data, nil
	}}

	Checksum = ScalarOf("sha256:HEX or sha512:HEX", func(s string) (string, bool) {
		algorithm, hash, err := release.ParseChecksum([]byte(s), "")
		named, _, hasName := strings.Cut(s, ":")
		return algorithm + ":" + hash, err == nil && (!hasName || strings.EqualFold(named, algorithm))
	})

	Version           = verbatimOf("a version", release.ParseVersion)
	KubernetesVersion = verbatimOf("a version", release.ParseKubernetes)
)

// verbatimOf returns the kind of a scalar that parse is given as it is written.
func verbatimOf[T any](name string, parse func(string) (T, error)) Kind[T] {
	return Kind[T]{name, func(v Value) (none T, _ error) {
		s, ok := v.Scalar()
		if !ok {
			return none, Unfit(v, name)
		}
		return parse(s)
	}}
}

// PortBounds returns the ends of a range such as 30000-32767. An end that is not a number is 0.
func PortBounds(ports string) (low, high int) {
	from, to, _ := strings.Cut(ports, "-")
	low, _ = strconv.Atoi(from)
	high, _ = strconv.Atoi(cmp.Or(to, "0"))
	return low, high
}

// The kinds of a workload's settings.
var (
	NamespaceName = TextWhere("a namespace's name", isDNSLabel)
	ObjectName    = TextWhere("a name of lower-case letters, digits, dashes and dots", IsDNSName)
	Tolerations   = ListOf("a list of tolerations", KubernetesType[corev1.Toleration]("a toleration"))
	Affinity      = KubernetesType[*corev1.Affinity]("a pod's affinity")
	Arguments     = Kind[[]string]{"a list of arguments", func(v Value) ([]string, error) {
		if v.IsText() && !v.Unfolded().IsList() { // its commas are its own
			v = ValueOf([]Value{v})
		}
		return ListOf("a list", Text).Parse(v)
	}}
)

func isDNSLabel(s string) bool { return len(validation.IsDNS1123Label(s)) == 0 }

// KubernetesType returns the kind of a part of a Kubernetes object. It refuses a field that the type does not have.
func KubernetesType[T any](name string) Kind[T] {
	return Kind[T]{name, func(v Value) (result T, err error) {
		if err := yaml.UnmarshalStrict(v.Unfolded().JSON, &result); err != nil {
			return result, &ValueError{Cause: "is not " + name + ": " + err.Error(), Fix: "write it as in a pod", Quotes: v}
		}
		return result, nil
	}}
}

// The kinds of network settings.
var (
	// EveryOrLoopback is an address to bind that includes the loopback one, to which health checks go.
	EveryOrLoopback = OneOf("0.0.0.0", "::", "127.0.0.1")
	VXLANID         = Between("a number from 1 to 16777215", 1, 1<<24-1)
	MTU             = Between("a number up to 65535; 0 has it detected", 0, 65535)
	ASNumber        = Between("an AS number", 1, min(math.MaxUint32, math.MaxInt))
)
