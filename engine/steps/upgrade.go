package steps

import (
	"context"
	"fmt"
	"strings"

	"github.com/spray/spray/engine"
)

// Upgrade upgrades all of a host's packages, with apt, dnf or yum. It keeps changed configuration files, and apt removes no package to do so.
type Upgrade struct {
	HTTP HTTP // only the proxies apply
	// Autoremove then removes the packages that nothing needs any more, such as old kernels.
	Autoremove bool
}

const aptUpgrade = " upgrade -qy --with-new-pkgs -o DPkg::Lock::Timeout=0 -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold -o Acquire::Retries=2"

// Plan implements engine.Step.
func (u Upgrade) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	p := Package{HTTP: u.HTTP}
	m, err := managerOf(ctx, host)
	if err != nil {
		return nil, err
	}
	s, commands := p.environment(), []string{" upgrade -y --setopt=exit_on_lock=True"}
	if m.deb {
		commands = []string{" " + m.refresh, aptUpgrade}
		// It refreshes a copy of the lists, since a plan changes nothing. A repository that does not answer must not pass for one without news.
		s.text.WriteString(`d=$(mktemp -d); trap 'rm -rf "$d"' EXIT; mkdir -p "$d/lists"; cp -a /var/lib/apt/lists/. "$d/lists" 2>/dev/null || :
apt-get update -q -o APT::Update::Error-Mode=any` + ownLists("$d/lists") + ` >&2
apt-get --simulate` + aptUpgrade + ownLists("$d/lists") + ` > "$d/plan"
sed -n 's/^Inst \([^ ]*\) [^(]*(\([^ ]*\).*/\1 \2/p' "$d/plan"`)
	} else {
		s.text.WriteString(`list=$(` + m.program + ` -q check-update --setopt=metadata_expire=0) || [ $? = 100 ]
echo "$list" | sed -n '/^Obsoleting/q; s/^\([^ ]*\)\.[^ .]*  *\([0-9][^ ]*\) .*/\1 \2/p; s/^\([^ ]*\)\.[^ .]*$/\1/p'`)
	}
	if u.Autoremove {
		commands = append(commands, " autoremove -y")
	}
	out, err := host.Query(ctx, engine.Command{Script: s.text.String()})
	if err != nil || out == "" {
		return nil, err
	}
	return []engine.Change{{
		Summary: fmt.Sprintf("upgrade %d of the host's packages", strings.Count(out, "\n")), Kind: engine.Disruptive,
		Diff: "+" + strings.ReplaceAll(strings.TrimSpace(out), "\n", "\n+") + "\n",
		Apply: func(ctx context.Context, host engine.Target) error {
			for _, command := range commands {
				if err := p.run(ctx, host, m.program+command); err != nil {
					return err
				}
			}
			return nil
		},
	}}, nil
}
