package containerd

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Handler is one of the runtimes that containerd can run a pod with.
type Handler struct {
	Name, Type string
	// Class is the name of its RuntimeClass, or empty.
	Class string
	// BaseSpec is the name of its OCI spec's file, or empty.
	BaseSpec string
	// Engine and Root are for the first shim, which containerd 2 lacks.
	Engine, Root string
	// Options are the shim's. Others are further keys of the runtime's table, such as pod_annotations.
	Options, Others map[string]vars.Value
}

const runcShim = "io.containerd.runc.v2"

var (
	handlerName = vars.Matching("a name of letters, digits, dashes and underscores", `[\w-]+`)
	handler     = vars.RecordOf("{name, type, options, base_runtime_spec}", func(rec *vars.Record) Handler {
		h := Handler{
			Name: vars.Need(rec, "name", handlerName), Type: cmp.Or(vars.Take(rec, "type", vars.Word), runcShim), BaseSpec: vars.Take(rec, "base_runtime_spec", specName),
			Engine: vars.Take(rec, "engine", vars.Text), Root: vars.Take(rec, "root", vars.Text), Options: vars.Take(rec, "options", vars.AnyMap),
		}
		if class := vars.Optional(rec, "runtime_class", vars.Boolean); (class == nil || *class) && len(validation.IsDNS1123Label(h.Name)) == 0 {
			h.Class = h.Name
		}
		h.Others = map[string]vars.Value{}
		for key, value := range rec.Fields {
			if !slices.Contains(rec.Known, key) {
				rec.Known, h.Others[key] = append(rec.Known, key), value.Unfolded()
			}
		}
		return h
	})

	runcHandler = vars.Declare(spec.ContainerdVars, handler, "containerd_runc_runtime", "",
		"Replaces the settings of containerd's runtime `runc`. It has the form of an item of `containerd_additional_runtimes`.")
	moreHandlers = vars.Declare(spec.ContainerdVars, vars.ListOf("a list of {name, type, options, base_runtime_spec}", handler), "containerd_additional_runtimes", "",
		"[Further runtimes](runtimes.md#more-runtimes) of containerd, whose programs the host must have. Each gets a RuntimeClass of its name, unless it has `runtime_class: false`.")
	defaultHandler = vars.Declare(spec.ContainerdVars, handlerName, "containerd_default_runtime", defaultRuntime,
		"The runtime with which containerd runs a pod that names no RuntimeClass.")
)

// readHandlers fills in the handlers, and the specs and programs that they need.
func (c *Settings) readHandlers(h spec.HostReader) {
	runc, custom := runcHandler.Lookup(h)
	if runc.Class = ""; !custom {
		runc = runcLike(h.Host, defaultRuntime)
		runc.BaseSpec = vars.If(customizesBaseSpec(h), defaultSpecName, "")
	}
	c.Handlers = []Handler{runc}
	for _, more := range moreHandlers.Get(h) {
		if c.handler(more.Name) != nil {
			h.Refuse("has a second runtime named "+more.Name, vars.If(more.Name == runc.Name, "use containerd_runc_runtime", "keep one"), moreHandlers)
		}
		c.Handlers = append(c.Handlers, more)
	}
	c.readPrograms(h)
	c.BaseSpecs = readBaseSpecs(h, c.Handlers)

	var names []string
	for _, own := range c.Handlers {
		names = append(names, own.Name)
		if systemd, set := own.option("SystemdCgroup"); set && native(systemd) != h.Runtime.SystemdCgroup {
			h.Warn(fmt.Sprintf("gives %s another cgroup driver than the kubelet has, so its pods may escape their limits", own.Name),
				"remove its SystemdCgroup", vars.If[vars.Var](own.Name == runc.Name, runcHandler, moreHandlers))
		}
	}
	if name, set := defaultHandler.Lookup(h); set {
		c.DefaultHandler = name
		if name != defaultRuntime && c.handler(name) == nil && !strings.Contains(string(slices.Concat(c.Extra, c.Kept)), "runtimes."+name) && !h.Doubts(moreHandlers) {
			h.Warn("is "+name+", which the inventory does not define, so a drop-in must", vars.Nearest(name, names, "or add it to containerd_additional_runtimes"), defaultHandler)
		}
	}
	if len(c.Handlers) > 1 && h.Runtime.Foreign() {
		h.Warn("reaches only nodes whose containerd spray installs", "", moreHandlers, crunOn, gVisorOn)
	}
}

// runcLike returns the handler of a program in bin_dir that has runc's command line.
func runcLike(h *spec.Host, program string) Handler {
	return Handler{Name: program, Type: runcShim, Options: map[string]vars.Value{"BinaryName": vars.ValueOf(path.Join(h.Paths.Bin, program))}}
}

// handler returns the handler of that name, or nil.
func (c *Settings) handler(name string) *Handler {
	if i := slices.IndexFunc(c.Handlers, func(h Handler) bool { return h.Name == name }); i >= 0 {
		return &c.Handlers[i]
	}
	return nil
}

// option returns one of the shim's options. containerd matches their names in any case.
func (h Handler) option(name string) (_ vars.Value, set bool) {
	for key, value := range h.Options {
		if strings.EqualFold(key, name) && !value.Blank() {
			return value, true
		}
	}
	return vars.Value{}, false
}

// handlerTables returns the table of each of h's handlers.
func handlerTables(h *spec.Host) table {
	all := table{}
	for _, own := range Of(h).Handlers {
		t, options := table{"runtime_type": own.Type}, table{}
		for key, value := range own.Others {
			t[key] = native(value)
		}
		for key, value := range own.Options {
			if !value.Blank() {
				options[key] = native(value)
			}
		}
		if _, set := own.option("SystemdCgroup"); !set && own.Type == runcShim {
			options["SystemdCgroup"] = h.Runtime.SystemdCgroup
		}
		if len(options) > 0 {
			t["options"] = options
		}
		if own.BaseSpec != "" {
			t["base_runtime_spec"] = path.Join(configDir, own.BaseSpec)
		}
		if !h.Release.Containerd.AtLeast(2, 0) {
			t["runtime_engine"], t["runtime_root"] = own.Engine, own.Root
		}
		maps.DeleteFunc(t, func(_ string, value any) bool { return value == "" })
		all[own.Name] = t
	}
	return all
}

// classesOf returns the handler of each RuntimeClass that h serves.
func classesOf(h *spec.Host) map[string]string {
	classes := map[string]string{}
	for _, own := range Of(h).Handlers {
		if own.Class != "" {
			classes[own.Class] = own.Name
		}
	}
	return classes
}
