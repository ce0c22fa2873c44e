package steps

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
)

// HTTP says how a host fetches from the web. It uses the host's curl.
type HTTP struct {
	Proxy, SecureProxy, NoProxy string
	CAFile                      string // on the host
	SkipTLSVerify               bool
	Limits                      Limits
}

// Limits narrow what a transfer may do.
type Limits struct {
	// HTTPSOnly refuses plain HTTP, also as the target of a redirect.
	HTTPSOnly bool
	// Within, if set, is how long to wait for an answer. Only a busy server is then asked again.
	Within time.Duration
}

// FetchError is a transfer that failed.
type FetchError struct {
	URL    string // without its password
	Status int    // the HTTP status, or 0
	Reason string
	// PlainHTTP says that Limits.HTTPSOnly refused it; TimedOut, that it took too long.
	PlainHTTP, TimedOut bool
	exit                int // curl's
}

// Error names the address and the reason.
func (e *FetchError) Error() string { return fmt.Sprintf("fetch %s: %s", e.URL, e.Reason) }

// transient reports whether a retry may succeed, as after a busy server or a transfer that was cut.
func (e *FetchError) transient() bool {
	const partial, timeout, tlsHandshake, emptyReply, send, receive, http2 = 18, 28, 35, 52, 55, 56, 92
	return e.Status == 408 || e.Status == 429 || e.Status >= 500 ||
		slices.Contains([]int{partial, timeout, tlsHandshake, emptyReply, send, receive, http2}, e.exit)
}

// Get returns a document of up to 64 MiB.
func (h HTTP) Get(ctx context.Context, host engine.Observer, address string) ([]byte, error) {
	body, err := h.curl(ctx, host.Query, address, "--max-filesize 67108864", "")
	return []byte(body), err
}

// Exists checks that address can be fetched, by asking for its first byte.
// A HEAD request would not do: signed redirects are often valid for GET alone.
func (h HTTP) Exists(ctx context.Context, host engine.Observer, address string) error {
	_, err := h.curl(ctx, host.Query, address, "--range 0-0 --output /dev/null", "")
	return err
}

func (h HTTP) save(ctx context.Context, host engine.Target, address, file string) error {
	_, err := h.curl(ctx, host.Run, address, "", file)
	return err
}

var retryDelays = []time.Duration{200 * time.Millisecond, time.Second, 3 * time.Second, 8 * time.Second}

// httpStatus finds the status in curl's complaint.
var httpStatus = regexp.MustCompile(`returned error: (\d{3})`)

// curl fetches address into file, or without one returns it.
func (h HTTP) curl(ctx context.Context, run func(context.Context, engine.Command) (string, error), address, options, file string) (string, error) {
	if h.SkipTLSVerify {
		options += " --insecure"
	}
	if h.CAFile != "" {
		options += " --cacert " + engine.Quote(h.CAFile)
	}
	if h.Limits.HTTPSOnly {
		options += " --proto =https --proto-redir =https"
	}
	if seconds := h.Limits.Within.Seconds(); seconds > 0 {
		options += fmt.Sprintf(" --max-time %g", seconds)
	}
	// The address and the proxies may hold passwords, so they stay off the command line.
	cmd := engine.Sh("http_proxy=%s https_proxy=%s no_proxy=%s ", h.Proxy, h.SecureProxy, h.NoProxy)
	cmd.Script += `curl -q --config - --globoff --fail --location --silent --show-error --connect-timeout 15 ` +
		`--speed-limit 1024 --speed-time 60 ` + options
	if file != "" {
		// AppArmor may keep curl from writing files, but not from a pipe. The first failure's status counts.
		cmd.Script = `set -- $({ { ` + cmd.Script + ` || echo $? >&3; } | cat >` + engine.Quote(file) + ` || echo 23 >&3; } 3>&1); exit ${1:-0}`
	}
	cmd.Stdin = fmt.Appendf(nil, "url = \"%s\"\n", strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(address))

	for attempt := 0; ; attempt++ {
		out, err := run(ctx, cmd)
		exit := new(engine.ExitError)
		if !errors.As(err, &exit) {
			return out, err
		}
		failure := &FetchError{URL: withoutPassword(address), Reason: strings.TrimSpace(exit.Stderr), exit: exit.Status}
		if m := httpStatus.FindStringSubmatch(exit.Stderr); m != nil {
			failure.Status, _ = strconv.Atoi(m[1])
		}
		if failure.Status == http.StatusTooManyRequests {
			failure.Reason += "; the server limits how much one address may fetch, so wait, or set download_run_once: true to fetch each file once"
		}
		const refusedProtocol, timeout = 1, 28
		failure.TimedOut = exit.Status == timeout
		if failure.PlainHTTP = h.Limits.HTTPSOnly && exit.Status == refusedProtocol; failure.PlainHTTP {
			failure.Reason = "it leads to plain HTTP"
		}
		if !failure.transient() || h.Limits.Within > 0 && failure.Status < 400 || attempt == len(retryDelays) {
			return "", failure
		}
		select {
		case <-time.After(retryDelays[attempt]):
		case <-ctx.Done():
			return "", failure
		}
	}
}

func withoutPassword(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "a malformed address"
	}
	return u.Redacted()
}
