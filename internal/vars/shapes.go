package vars

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/release"
)

// These are the kinds that only one or two variables have.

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

	// A proxy is often written without its scheme.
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
		d, ok := parseDuration(s)
		return d, ok && d > 0
	})
	GracePeriod = ScalarOf("seconds, or -1 for the pod's own", func(s string) (time.Duration, bool) {
		if s == "-1" {
			return -time.Second, true
		}
		return parseDuration(s)
	})
	Share = Matching("a number or a percentage", `[1-9]\d{0,8}|(100|[1-9]\d?)%`)

	VolumeName = TextWhere("lower-case letters, digits and dashes", func(s string) bool { return len(validation.IsDNS1123Label(s)) == 0 })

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
			return nil, &Misfit{Cause: "holds no certificate", Fix: "give one in PEM form, plain or in base64"}
		}
		return data, nil
	}}

	Checksum = ScalarOf("sha256:HEX or sha512:HEX", func(s string) (string, bool) {
		algorithm, hash, err := release.ParseChecksum([]byte(s), "")
		named, _, hasName := strings.Cut(s, ":")
		return algorithm + ":" + hash, err == nil && (!hasName || strings.EqualFold(named, algorithm))
	})

	Version           = versionBy(release.ParseVersion)
	KubernetesVersion = versionBy(release.ParseKubernetes)
)

func versionBy(parse func(string) (release.Version, error)) Kind[release.Version] {
	return Kind[release.Version]{"a version", func(v Value) (release.Version, error) {
		s, ok := v.Scalar()
		if !ok {
			return release.Version{}, Unfit(v, "a version")
		}
		return parse(s)
	}}
}

// PortBounds returns zeros for what is not a number.
func PortBounds(ports string) (low, high int) {
	from, to, _ := strings.Cut(ports, "-")
	low, _ = strconv.Atoi(from)
	high, _ = strconv.Atoi(cmp.Or(to, "0"))
	return low, high
}

// Optional is take for a key whose default is not its zero value.
func Optional[T any](rec *Record, key string, k Kind[T]) *T {
	if v := Take(rec, key, k); rec.Has(key) {
		return &v
	}
	return nil
}

var (
	NamespaceName = TextWhere("a namespace's name", isLabel)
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

func isLabel(s string) bool {
	_, err := VolumeName.Parse(ValueOf(s))
	return err == nil
}

// KubernetesType reads a part of a Kubernetes object, and refuses a field that it does not have.
func KubernetesType[T any](name string) Kind[T] {
	return Kind[T]{name, func(v Value) (result T, err error) {
		if err := yaml.UnmarshalStrict(v.Unfolded().JSON, &result); err != nil {
			return result, &Misfit{Cause: "is not " + name + ": " + err.Error(), Fix: "write it as in a pod", Quotes: v}
		}
		return result, nil
	}}
}

// Health checks go to the loopback address.
var EveryOrLoopback = OneOf("0.0.0.0", "::", "127.0.0.1")

var (
	VXLANID = Between("a number from 1 to 16777215", 1, 1<<24-1)
	MTU     = Between("a number up to 65535; 0 has it detected", 0, 65535)
)

var SystemNumber = Between("an AS number", 1, min(math.MaxUint32, math.MaxInt))
