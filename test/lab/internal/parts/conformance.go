package parts

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/spray/spray/test/lab/internal/mirror"
	"github.com/spray/spray/test/lab/internal/sys"
)

// conformancePrograms holds Kubernetes' conformance suite, its runner, and the programs of its images.
func conformancePrograms() part {
	return part{"conformance-programs-" + DefaultKubernetes, func(ctx context.Context, j job) error {
		m, err := kubernetesModule(ctx, j, DefaultKubernetes)
		if err != nil {
			return err
		}
		m.suite = "k8s.io/kubernetes/test/e2e"
		m.packages = append(under("k8s.io/kubernetes/test/images", "agnhost", "nonewprivs"), "github.com/onsi/ginkgo/v2/ginkgo", "k8s.io/sample-apiserver")
		bin, err := m.build(ctx, j)
		if err != nil {
			return err
		}
		return sys.Run(ctx, "mv", bin, j.out)
	}}
}

// conformance holds the layers of the suite's images. They are rebuilt from what the suite uses of the originals.
func (c *Cache) conformance(string) part {
	return part{"conformance-images-" + DefaultKubernetes, func(ctx context.Context, j job) error {
		if err := errors.Join(c.ensure(ctx, conformancePrograms()), busybox(ctx, j)); err != nil {
			return err
		}
		unpacked, err := c.unpackFetched(ctx, j, "bind9-dnsutils", "netcat-openbsd", "bash")
		if err != nil {
			return err
		}
		key, certificate := filepath.Join(j.scratch, "key"), filepath.Join(j.scratch, "certificate")
		err = sys.Run(ctx, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "3650", "-subj", "/CN=localhost", "-keyout", key, "-out", certificate)
		if err != nil {
			return err
		}
		bin, tools := c.path(conformancePrograms(), "bin"), &layer{tree: tree{unpacked, c.path(system(), "rootfs")}}
		for name, program := range map[string]string{"bash": "bash", "curl": "curl", "dig": "dig", "nslookup": "nslookup", "nc": "nc.openbsd", "ip": "ip", "ss": "ss", "getent": "getent"} {
			tools.addProgram("usr/local/bin/"+name, program, commandDirs...)
		}
		// Debian's BusyBox drops variables such as data-1, which the suite looks for with `sh -c env`. So the sh on the path is bash.
		// /bin/sh stays BusyBox, since the suite also compares one of its messages.
		shell := &layer{tree: tools.tree}
		shell.addProgram("usr/local/bin/bash", "bash", commandDirs...)
		if err := errors.Join(tools.err, shell.err); err != nil {
			return err
		}
		program := func(name, as string, mode int64) entry {
			return entry{name: as, from: filepath.Join(bin, name), mode: mode}
		}
		for name, entries := range map[string][]entry{
			// This BusyBox's shell would run its own nc and nslookup, whatever the path says.
			"tools": append(tools.entries, entry{name: "bin/bash", link: "/usr/local/bin/bash"}, entry{name: "bin/sh", link: "bash"}),
			"bash":  append(shell.entries, entry{name: "usr/local/bin/sh", link: "bash"}),
			"agnhost": {
				program("agnhost", "agnhost", 0), {name: "agnhost-2", link: "agnhost"}, {name: "uploads/", mode: 0o777},
				{name: "localhost.crt", from: certificate, mode: 0o644}, {name: "localhost.key", from: key, mode: 0o644},
				{name: "data.json", text: `{"image": "nautilus.jpg"}`},
				{name: "etc/passwd", text: "root:x:0:0::/root:/bin/sh\nuser-defined-in-image:x:1000:1000::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"},
				{name: "etc/group", text: "root:x:0:\nuser-defined-in-image:x:1000:\ngroup-defined-in-image:x:50000:user-defined-in-image\nnobody:x:65534:\n"},
			},
			"httpd":            {{name: "usr/local/apache2/htdocs/index.html", text: "<html><body><h1>It works!</h1></body></html>\n"}},
			"nonewprivs":       {program("nonewprivs", "usr/local/bin/nnp", 0o4755)},
			"sample-apiserver": {program("sample-apiserver", "sample-apiserver", 0)},
		} {
			if err := writeArchive(filepath.Join(j.out, name+".tar"), entries); err != nil {
				return err
			}
		}
		return nil
	}}
}

func publishConformance(p *publisher, of part, _ string) {
	for _, name := range []string{"e2e.test", "ginkgo"} {
		p.catalog.AddFile("/lab/"+name, p.cache.path(conformancePrograms(), "bin", name))
	}
	base := p.cache.baseLayers()
	layers := func(names ...string) []mirror.File {
		all := []mirror.File{p.file(base, "libc.tar"), p.file(of, busyboxLayer)}
		for _, name := range names {
			all = append(all, p.file(of, name+".tar"))
		}
		return all
	}
	for name, image := range map[string]mirror.Image{
		"agnhost:2.56": {
			Layers: append(layers("tools", "agnhost"), p.file(coreDNS(corednsVersion), layerFile)), Entrypoint: []string{"/agnhost"}, Cmd: []string{"pause"},
		},
		"busybox:1.37.0-1":        {Layers: layers("bash"), Cmd: []string{"sh"}},
		"nginx:1.14-4,1.15-4":     {Layers: append(layers(), p.file(base, "nginx.tar")), Cmd: []string{"nginx", "-g", "daemon off;"}, StopSignal: "SIGQUIT"},
		"httpd:2.4.38-4,2.4.39-4": {Layers: layers("httpd"), Cmd: []string{"sh", "-c", "trap exit TERM; httpd -f -h /usr/local/apache2/htdocs & wait"}},
		"jessie-dnsutils:1.7":     {Layers: layers("tools"), Cmd: []string{"sh"}},
		"nautilus:1.7":            {Layers: layers("tools", "agnhost"), Entrypoint: []string{"/agnhost", "test-webserver"}},
		"sample-apiserver:1.29.2": {Layers: layers("sample-apiserver"), Entrypoint: []string{"/sample-apiserver"}},
		"nonewprivs:1.3":          {Layers: layers("nonewprivs"), Cmd: []string{"nnp"}},
	} {
		repository, tags, _ := strings.Cut(name, ":")
		p.image("e2e-test-images/"+repository, image, strings.Split(tags, ",")...)
	}
	p.image("etcd", mirror.Image{Layers: append(layers(), p.file(etcd(etcdFor(DefaultKubernetes)[0]), layerFile))}, "3.6.4-0", "3.6.5-0")
}
