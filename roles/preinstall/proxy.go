package preinstall

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/shellwords"
	"github.com/spray/spray/internal/spec"
)

// findProxyLogins lists the files in which Kubespray and kubeadm leave a proxy's login for every user to read.
const findProxyLogins = `for f in /etc/apt/apt.conf /etc/apt/apt.conf.d/* /etc/yum.conf /etc/dnf/dnf.conf %s/*; do
	[ -f "$f" ] || continue
	case $(stat -Lc %%a "$f") in *[4567]) ! grep -qizE 'proxy[^@]{0,80}://[^/[:space:]]+@|proxy_password *= *[^[:space:]]' "$f" || echo "file $f";; esac
done
for f in /etc/systemd/system/*.service.d/http-proxy.conf; do
	[ -L "$f" ] || ! grep -qsE '^[^#;]*://[^/[:space:]]+@' "$f" || echo "unit $f"
done`

// hideProxyLogins keeps the proxy's login from the host's ordinary users, in the files that another installer wrote it to.
// They go on working as they did, so nothing restarts, and a reset leaves them as they are.
func hideProxyLogins(h *spec.Host) engine.Step {
	if !h.Proxy.Secret() {
		return steps.Group{}
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) (changes []engine.Change, _ error) {
		out, err := host.Query(ctx, engine.Sh(findProxyLogins, h.Paths.Manifests))
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(out) {
			switch kind, file, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); {
			case kind == "file":
				changes = append(changes, steps.Run("close "+file+" to other users: it holds the proxy's login", engine.Sh("chmod o-rwx %s", file)))
			case strings.HasPrefix(file, layout.ContainerdUnit+".d/") && h.IsNode() && !h.Runtime.Foreign(): // the runtime's role replaces it
			default:
				moved, err := moveProxyLogin(ctx, host, file)
				if err != nil {
					return nil, err
				}
				changes = append(changes, moved...)
			}
		}
		return changes, nil
	})
}

var loginInURL = regexp.MustCompile(`://[^/\s]+@`)

// moveProxyLogin moves a drop-in's variables to an environment file beside it. systemd shows any user what a drop-in sets.
func moveProxyLogin(ctx context.Context, host engine.Observer, dropIn string) ([]engine.Change, error) {
	files, err := host.Read(ctx, dropIn)
	if err != nil {
		return nil, err
	}
	environment := strings.TrimSuffix(dropIn, ".conf") + ".env"
	var unit, variables string
	for line := range strings.Lines(strings.ReplaceAll(string(files[dropIn].Content), "\\\n", " ")) {
		assignments, sets := strings.CutPrefix(strings.TrimSpace(line), "Environment=")
		if !sets || !loginInURL.MatchString(line) {
			unit += line
			continue
		}
		words, err := shellwords.Split(assignments)
		if err != nil {
			return nil, fmt.Errorf("%s holds a proxy's login, and its quotes cannot be read; correct them", dropIn)
		}
		if variables == "" {
			unit += "EnvironmentFile=" + render.UnitText(environment) + "\n"
		}
		for _, word := range words {
			name, value, _ := strings.Cut(strings.ReplaceAll(word, "%%", "%"), "=")
			variables += render.EnvLine(name, value)
		}
	}
	if variables == "" {
		return nil, nil
	}
	move := engine.Sh(`set -e; unit=%s; variables=%s
(umask 077; rm -f "$variables.new"; cat > "$variables.new"); printf %%s %s > "$unit.new"; sync "$variables.new" "$unit.new"
mv -fT "$variables.new" "$variables"; mv -fT "$unit.new" "$unit"; systemctl daemon-reload`, dropIn, environment, unit)
	move.Stdin = []byte(variables)
	return []engine.Change{steps.Run("move the proxy's login from "+dropIn+" to "+environment, move)}, nil
}
