package survey

import (
	"context"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/release"
)

// observeKubeletFlags fills in ForeignFlags and KeptFlags. It lays foreign flags over the kubelet's
// configuration, since Kubespray up to 2.10 gives a kubelet only flags.
func (h *Host) observeKubeletFlags(ctx context.Context, env, kept []byte) error {
	next, _ := kubeletconfig.EnvFlags(string(env)) // the gate kubelet-flags reports a file that cannot be read
	// After a rollback the file is the other installer's again. spray never writes that flag.
	h.ForeignFlags = h.Inherited("kubelet") || !h.Started["kubelet"] && kubeletconfig.HasFlag(next, "bootstrap-kubeconfig")
	if !h.ForeignFlags {
		for line := range strings.Lines(string(kept)) {
			if line = strings.TrimSpace(line); strings.HasPrefix(line, "-") {
				h.KeptFlags = append(h.KeptFlags, line)
			}
		}
		return nil
	}
	cmdline, err := h.Target.Query(ctx, engine.Command{Script: kubeletconfig.ReadCommandLine + " || :"}) // it may have just ended
	if err != nil {
		return err
	}
	running := slices.DeleteFunc(kubeletconfig.ProcessFlags(cmdline), func(flag string) bool { return slices.Contains(next, flag) })
	h.KeptFlags = kubeletconfig.WithImplied(append(running, next...))

	// A flag whose field came in a later version would make a file that this kubelet does not understand. Most empty ones say nothing.
	inEveryVersion := slices.DeleteFunc(slices.Clone(h.KeptFlags), func(flag string) bool {
		info, _ := release.KubeletFlag(flag)
		span, _ := release.KubeletField(info.Field)
		return span.Added > 0 || strings.HasSuffix(flag, "=") && kubeletconfig.IsStock(flag)
	})
	h.kubeletConfig, err = kubeletconfig.InForce(h.kubeletConfig, inEveryVersion).YAML()
	return err
}
