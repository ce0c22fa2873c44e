package spec

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/spray/spray/internal/release"
)

// These are the kinds that only one or two variables have.

var (
	labelKey   = textWhere("a label key such as example.com/role", func(s string) bool { return len(validation.IsQualifiedName(s)) == 0 })
	labelValue = textWhere("up to 63 letters, digits and -_.", func(s string) bool { return len(validation.IsValidLabelValue(s)) == 0 })
	labels     = mapOf("a map of label to value", labelKey, labelValue)

	taints = listOf("a list of key=value:Effect", scalarOf("key=value:Effect, with the effect NoSchedule, PreferNoSchedule or NoExecute", func(s string) (Taint, bool) {
		pair, effect, _ := strings.Cut(s, ":")
		key, value, _ := strings.Cut(pair, "=")
		return Taint{key, value, effect}, len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) == 0 &&
			slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, effect)
	}))

	selector = textWhere("a label selector", func(s string) bool {
		_, err := k8slabels.Parse(s)
		return err == nil
	})
	pattern = textWhere("a regular expression", func(s string) bool {
		_, err := regexp.Compile(s)
		return err == nil
	})

	sysctlName = matching("a name such as vm.swappiness", `\w[\w-]*([./][\w@:-]+)+`)
	sysctls    = listOf("a list of {name, value}", recordOf("{name, value}", func(rec *record) [2]string {
		return [2]string{need(rec, "name", sysctlName), need(rec, "value", text)}
	}))

	// A proxy is often written without its scheme.
	proxyURL = scalarOf("a URL", func(s string) (string, bool) {
		if !strings.Contains(s, "://") {
			s = "http://" + s
		}
		scheme, rest, _ := strings.Cut(s, "://")
		return s, slices.Contains([]string{"http", "https", "socks5", "socks5h"}, scheme) && isURL("http://"+rest)
	})

	portRange = textWhere("ports such as 30000-32767", func(s string) bool {
		low, high := portBounds(s)
		return low > 0 && low <= high && high <= 65535
	})
	nodePortAddress = textWhere("a range such as 10.0.0.0/8, or primary", func(s string) bool {
		_, err := ipv4Range.parse(valueOf(s))
		return err == nil || s == "primary"
	})
	endpoint = recordOf("{address, port}", func(rec *record) hostPort {
		return hostPort{take(rec, "address", nameOrIP), take(rec, "port", port)}
	})

	timeout = scalarOf("a duration above 0, such as 90s", func(s string) (time.Duration, bool) {
		d, ok := parseDuration(s)
		return d, ok && d > 0
	})
	gracePeriod = scalarOf("seconds, or -1 for the pod's own", func(s string) (time.Duration, bool) {
		if s == "-1" {
			return -time.Second, true
		}
		return parseDuration(s)
	})
	share = matching("a number or a percentage", `[1-9]\d{0,8}|(100|[1-9]\d?)%`)

	volumeName = textWhere("lower-case letters, digits and dashes", func(s string) bool { return len(validation.IsDNS1123Label(s)) == 0 })
	volumes    = listOf("a list of {name, hostPath, mountPath, readOnly}", recordOf("{name, hostPath, mountPath, readOnly}", func(rec *record) Volume {
		v := Volume{need(rec, "name", volumeName), need(rec, "hostPath", absolutePath), need(rec, "mountPath", absolutePath), take(rec, "readOnly", boolean)}
		if writable := take(rec, "writable", boolean); !rec.has("readOnly") {
			v.ReadOnly = !writable
		}
		take(rec, "pathType", word) // it only asks for a check
		return v
	}))

	cipherSuites = listOf("a list of cipher suites", textWhere("a cipher suite by its IANA name", func(s string) bool {
		// Kubernetes also takes the ChaCha20 suites without their hash.
		return slices.ContainsFunc(append(tls.CipherSuites(), tls.InsecureCipherSuites()...), func(c *tls.CipherSuite) bool {
			return c.Name == s || strings.HasSuffix(s, "POLY1305") && c.Name == s+"_SHA256"
		})
	}))

	certificate = kind[[]byte]{"a PEM certificate, plain or in base64", func(v value) ([]byte, error) {
		s, _ := v.scalar()
		data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(s), ""))
		if err != nil {
			data = []byte(s)
		}
		if !x509.NewCertPool().AppendCertsFromPEM(data) {
			return nil, &misfit{cause: "holds no certificate", fix: "give one in PEM form, plain or in base64"}
		}
		return data, nil
	}}

	checksum = scalarOf("sha256:HEX or sha512:HEX", func(s string) (string, bool) {
		algorithm, hash, err := release.ParseChecksum([]byte(s), "")
		named, _, hasName := strings.Cut(s, ":")
		return algorithm + ":" + hash, err == nil && (!hasName || strings.EqualFold(named, algorithm))
	})

	version           = versionBy(release.ParseVersion)
	kubernetesVersion = versionBy(release.ParseKubernetes)
)

func versionBy(parse func(string) (release.Version, error)) kind[release.Version] {
	return kind[release.Version]{"a version", func(v value) (release.Version, error) {
		s, ok := v.scalar()
		if !ok {
			return release.Version{}, unfit(v, "a version")
		}
		return parse(s)
	}}
}

type hostPort struct {
	host string
	port int
}

// portBounds returns zeros for what is not a number.
func portBounds(ports string) (low, high int) {
	from, to, _ := strings.Cut(ports, "-")
	low, _ = strconv.Atoi(from)
	high, _ = strconv.Atoi(cmp.Or(to, "0"))
	return low, high
}
