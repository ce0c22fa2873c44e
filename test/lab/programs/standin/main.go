// Standin takes the place of programs that Kubespray's manifests run and the lab cannot build.
// The name that it is called by says which.
package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func main() {
	name := filepath.Base(os.Args[0])
	run, ok := map[string]func(args []string) error{
		"cp": copyFile, "flannel": flannelPlugin, "node-cache": nodeCache, "cluster-proportional-autoscaler": autoscaler,
	}[name]
	if !ok {
		log.Fatalf("no stand-in for %s", name)
	}
	if err := run(os.Args[1:]); err != nil {
		log.Fatalf("%s: %v", name, err)
	}
}

// option returns the value of -NAME VALUE or --NAME=VALUE. Other options are ignored.
func option(args []string, name string) string {
	for i, arg := range args {
		key, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if key != name || !strings.HasPrefix(arg, "-") {
			continue
		}
		if !joined && i+1 < len(args) {
			return args[i+1]
		}
		return value
	}
	return ""
}

// copyFile is `cp -f FROM TO`.
func copyFile(args []string) error {
	if len(args) != 3 || args[0] != "-f" {
		return errors.New("usage: cp -f FROM TO")
	}
	from, to := args[1], args[2]
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.WriteFile(to+".new", content, info.Mode().Perm()); err != nil {
		return err
	}
	return os.Rename(to+".new", to)
}

// flannelPlugin is flannel's CNI plugin: it hands over to bridge, with the subnet that flanneld has leased.
func flannelPlugin([]string) error {
	command := os.Getenv("CNI_COMMAND")
	if command == "VERSION" {
		_, err := fmt.Println(`{"cniVersion": "1.0.0", "supportedVersions": ["0.3.0", "0.3.1", "0.4.0", "1.0.0"]}`)
		return err
	}
	// The lease is gone after a reboot, so DEL uses what ADD was given.
	saved := filepath.Join("/var/lib/cni/flannel", os.Getenv("CNI_CONTAINERID"))
	if command == "ADD" {
		if err := saveBridgeConfig(saved); err != nil {
			return err
		}
	}
	config, err := os.ReadFile(saved)
	if command == "DEL" && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	bridge := exec.Command(filepath.Join(filepath.Dir(os.Args[0]), "bridge"))
	bridge.Stdin, bridge.Stdout, bridge.Stderr = bytes.NewReader(config), os.Stdout, os.Stderr
	if err := bridge.Run(); err != nil || command != "DEL" {
		return err
	}
	return os.Remove(saved)
}

func saveBridgeConfig(path string) error {
	var plugin struct {
		Name, CNIVersion string
		Delegate         struct{ HairpinMode, IsDefaultGateway bool }
	}
	if err := json.NewDecoder(os.Stdin).Decode(&plugin); err != nil {
		return err
	}
	text, err := os.ReadFile("/run/flannel/subnet.env")
	if err != nil {
		return err
	}
	lease := map[string]string{}
	for line := range strings.FieldsSeq(string(text)) {
		name, value, _ := strings.Cut(line, "=")
		lease[name] = value
	}
	var ranges, routes []string
	for _, family := range []string{"FLANNEL_", "FLANNEL_IPV6_"} {
		if subnet, err := netip.ParsePrefix(lease[family+"SUBNET"]); err == nil {
			ranges, routes = append(ranges, fmt.Sprintf(`[{"subnet": %q}]`, subnet.Masked())), append(routes, fmt.Sprintf(`{"dst": %q}`, lease[family+"NETWORK"]))
		}
	}
	config := fmt.Appendf(nil, `{"cniVersion": %q, "name": %q, "type": "bridge", "mtu": %s, "hairpinMode": %t, "isGateway": true,
		"isDefaultGateway": %t, "ipam": {"type": "host-local", "ranges": [%s], "routes": [%s]}}`,
		plugin.CNIVersion, plugin.Name, lease["FLANNEL_MTU"], plugin.Delegate.HairpinMode,
		plugin.Delegate.IsDefaultGateway, strings.Join(ranges, ","), strings.Join(routes, ","))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, config, 0o600)
}

// nodeCache is the DNS cache: CoreDNS, on an address of the loopback interface.
func nodeCache(args []string) error {
	ip, err := netip.ParseAddr(option(args, "localip"))
	if err != nil {
		return err
	}
	if err := addToLoopback(ip.As4()); err != nil {
		return fmt.Errorf("add %s to lo: %w", ip, err)
	}
	// The real one makes its configuration from this file, where that is mounted.
	config := "/etc/coredns/Corefile.base"
	if _, err := os.Stat(config); err != nil {
		config = option(args, "conf")
	}
	return syscall.Exec("/coredns", []string{"/coredns", "-conf", config}, os.Environ())
}

func addToLoopback(ip [4]byte) error {
	socket, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_RAW|syscall.SOCK_CLOEXEC, syscall.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer func() { _ = syscall.Close(socket) }()
	request := struct {
		Header    syscall.NlMsghdr
		Address   syscall.IfAddrmsg
		Attribute syscall.RtAttr
		IP        [4]byte
	}{
		syscall.NlMsghdr{Type: syscall.RTM_NEWADDR, Flags: syscall.NLM_F_REQUEST | syscall.NLM_F_ACK | syscall.NLM_F_CREATE | syscall.NLM_F_REPLACE},
		syscall.IfAddrmsg{Family: syscall.AF_INET, Prefixlen: 32, Index: 1},
		syscall.RtAttr{Len: syscall.SizeofRtAttr + 4, Type: syscall.IFA_LOCAL},
		ip,
	}
	request.Header.Len = uint32(binary.Size(request))
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return err
	}
	if _, err := syscall.Write(socket, message); err != nil {
		return err
	}
	answer := make([]byte, 4096)
	if _, err := syscall.Read(socket, answer); err != nil {
		return err
	}
	if code := int32(binary.NativeEndian.Uint32(answer[syscall.SizeofNlMsghdr:])); code != 0 {
		return syscall.Errno(-code)
	}
	return nil
}

// autoscaler holds its target at the least number of replicas, as the real one does in a small cluster.
func autoscaler(args []string) error {
	var params struct{ Linear struct{ Min int } }
	if err := json.Unmarshal([]byte(option(args, "default-params")), &params); err != nil {
		return fmt.Errorf("--default-params: %w", err)
	}
	url := fmt.Sprintf("https://%s/apis/apps/v1/namespaces/%s/deployments/%s/scale",
		net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")),
		option(args, "namespace"), filepath.Base(option(args, "target")))
	go func() {
		for ; ; time.Sleep(10 * time.Second) {
			if err := scale(url, params.Linear.Min); err != nil {
				log.Print(err)
			}
		}
	}()
	http.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	return http.ListenAndServe(":8080", nil)
}

func scale(url string, replicas int) error {
	text, err := callAPI(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	var object map[string]json.RawMessage
	if err := json.Unmarshal(text, &object); err != nil {
		return err
	}
	spec := `{"replicas":` + strconv.Itoa(replicas) + "}"
	if string(object["spec"]) == spec {
		return nil
	}
	object["spec"] = json.RawMessage(spec)
	if text, err = json.Marshal(object); err != nil {
		return err
	}
	_, err = callAPI(http.MethodPut, url, text)
	return err
}

// callAPI makes a request as the pod's service account.
func callAPI(method, url string, body []byte) ([]byte, error) {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	authority, err := os.ReadFile(account + "ca.crt")
	if err != nil {
		return nil, err
	}
	token, err := os.ReadFile(account + "token")
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequest(method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+string(token))
	req.Header.Set("Content-Type", "application/json")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s: %s", method, url, resp.Status)
	}
	return io.ReadAll(resp.Body)
}
