package containerd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// defaultSpecName is the file of runc's OCI spec.
const defaultSpecName = "cri-base.json"

var (
	specName = vars.TextWhere("a file's name, without a directory", func(s string) bool {
		return s != "" && s[0] != '.' && path.Base(s) == s && !slices.Contains([]string{configFile, registryDir, dropInDir}, path.Join(configDir, s))
	})
	ociSpec = vars.Kind[[]byte]{Name: "a map, or JSON", Parse: func(v vars.Value) ([]byte, error) {
		if text, _ := v.Scalar(); v.IsText() && json.Valid([]byte(text)) {
			v = vars.Value{JSON: bytes.TrimSpace([]byte(text))}
		}
		if v = v.Unfolded(); !v.IsMap() {
			return nil, vars.Unfit(v, "a map, or JSON")
		}
		return v.JSON, nil
	}}

	specOpenFiles = vars.Declare(spec.ContainerdVars, vars.Positive, "containerd_base_runtime_spec_rlimit_nofile", "65535",
		"A container's limit of open files, both soft and hard. Unset, containers have `containerd_limit_open_file_num`.")
	specPatch = vars.Declare(spec.ContainerdVars, ociSpec, "containerd_default_base_runtime_spec_patch", "",
		"Fields that are laid over containerd's default OCI spec, for runc's containers. It replaces `containerd_base_runtime_spec_rlimit_nofile`.")
	baseSpecs = vars.Declare(spec.ContainerdVars, vars.MapOf("a map of file name to OCI spec", specName, ociSpec), "containerd_base_runtime_specs", "",
		"OCI specs that a runtime's `base_runtime_spec` can name. One without `ociVersion` is laid over containerd's default spec. runc uses `cri-base.json`.")
)

// customizesBaseSpec reports whether the inventory says anything of runc's spec.
func customizesBaseSpec(h spec.HostReader) bool {
	return h.IsSet(specOpenFiles) || h.IsSet(specPatch) || baseSpecs.Get(h)[defaultSpecName] != nil
}

// readBaseSpecs returns the inventory's specs, and runc's usual one if a handler names that.
func readBaseSpecs(h spec.HostReader, handlers []Handler) map[string][]byte {
	specs := map[string][]byte{}
	maps.Copy(specs, baseSpecs.Get(h))
	patch := specPatch.Or(h, fmt.Appendf(nil, `{"process":{"rlimits":[{"type":"RLIMIT_NOFILE","hard":%d,"soft":%[1]d}]}}`, specOpenFiles.Get(h)))
	if specs[defaultSpecName] != nil {
		return specs
	}
	if slices.ContainsFunc(handlers, func(own Handler) bool { return own.BaseSpec == defaultSpecName }) {
		specs[defaultSpecName] = patch
	} else if customizesBaseSpec(h) {
		h.Warn("has no effect, since no runtime has base_runtime_spec: "+defaultSpecName, "add that to containerd_runc_runtime", specPatch, specOpenFiles)
	}
	return specs
}

// baseSpecFiles returns the files of h's specs.
func baseSpecFiles(ctx context.Context, host engine.Observer, h *spec.Host) (files steps.Files, _ error) {
	var standard []byte
	for _, name := range slices.Sorted(maps.Keys(Of(h).BaseSpecs)) {
		whole, err := decodeSpec(Of(h).BaseSpecs[name])
		if patch := whole; err == nil && patch["ociVersion"] == nil {
			if standard == nil {
				if standard, err = defaultSpec(ctx, host, h); err != nil {
					return nil, err
				}
			}
			if whole, err = decodeSpec(standard); err == nil {
				merge(whole, patch)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("make %s: %w", name, err)
		}
		countLimits(whole)
		content, err := json.MarshalIndent(whole, "", "  ")
		if err != nil {
			return nil, err
		}
		files = append(files, steps.File{Path: path.Join(configDir, name), Content: append(content, '\n'), MayHoldSecrets: true, View: kube.SortedYAML,
			Effects: func(old []byte) []string {
				return settings.Changes(name, settings.FromYAML(old), settings.FromYAML(content))
			}})
	}
	return files, nil
}

// decodeSpec keeps numbers as they are written, since a limit may be too large for a float.
func decodeSpec(content []byte) (decoded table, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	err := decoder.Decode(&decoded)
	return decoded, err
}

// countLimits makes numbers of the limits that a template has given as text, with which containerd would not start.
func countLimits(ociSpec table) {
	limits, _ := child(ociSpec, "process")["rlimits"].([]any)
	for _, item := range limits {
		limit, _ := item.(table)
		for _, key := range []string{"hard", "soft"} {
			text, _ := limit[key].(string)
			if n, err := strconv.ParseUint(text, 10, 64); err == nil {
				limit[key] = n
			}
		}
	}
}

// defaultSpec asks the containerd that h is to run for its default OCI spec. Until that is downloaded, the installed one stands in.
func defaultSpec(ctx context.Context, host engine.Observer, h *spec.Host) ([]byte, error) {
	installed := path.Join(h.Paths.Bin, "ctr")
	program, err := programDownloads(h)[0].Find(ctx, host, installed)
	if errors.Is(err, engine.ErrPending) {
		if found, _ := host.Stat(ctx, installed); len(found) > 0 { // a broken link fails the query that follows
			program, err = installed, nil
		}
	}
	if err != nil {
		return nil, err
	}
	out, err := host.Query(ctx, engine.Sh("%s oci spec", program))
	return []byte(out), err
}
