package artifact

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// Checksum is the hash that a download must have.
type Checksum struct {
	Sum string // "sha256:HEX" or "sha512:HEX"
	// Origin completes "the hash is ...".
	Origin string
}

// Advice returns what to tell the operator of a file that has another hash.
func (c Checksum) Advice(d spec.Download) string {
	return fmt.Sprintf("the expected hash is %s; for a build of your own, set %s to its \"sha256:HEX\"", c.Origin, d.ChecksumVar)
}

const fromInventory = "the inventory's"

// Fetcher gets checksum files on one machine.
type Fetcher struct {
	// Machine names that machine.
	Machine string
	// Get returns a document. A failure of the transfer is a *steps.FetchError.
	Get func(address string, limits steps.Limits) ([]byte, error)
}

// publisherWait is how long a machine that downloads from a mirror waits for the publisher, to which it may have no way.
const publisherWait = 5 * time.Second

// silence is a publisher that one machine has waited for in vain.
type silence struct{ machine, site string }

// silences holds the time of each, so that a machine does not wait again for every file.
var silences sync.Map

// briefly gets a publisher's file, unless that site has just kept the machine waiting.
func (f Fetcher) briefly(u *url.URL) ([]byte, error) {
	key := silence{f.Machine, u.Host}
	if since, ok := silences.Load(key); ok && time.Since(since.(time.Time)) < 2*time.Minute {
		return nil, &steps.FetchError{URL: u.Redacted(), Reason: "the server has not answered lately", TimedOut: true}
	}
	file, err := f.Get(u.String(), steps.Limits{HTTPSOnly: true, Within: publisherWait})
	if failed, ok := errors.AsType[*steps.FetchError](err); ok && failed.TimedOut {
		silences.Store(key, time.Now())
	}
	return file, err
}

// checksumFile gets one of d's checksum files, over plain HTTP only if d allows that.
func (f Fetcher) checksumFile(ctx context.Context, d spec.Download, u *url.URL, hasMirror bool) (file []byte, err error) {
	switch {
	case u.Scheme != "https":
		err = &steps.FetchError{URL: u.Redacted(), Reason: "it would come over plain HTTP", PlainHTTP: true}
	case hasMirror:
		return f.briefly(u)
	default:
		file, err = f.Get(u.String(), steps.Limits{HTTPSOnly: true})
	}
	if !isPlainHTTP(err) || !d.AllowHTTPChecksum {
		return file, err
	}
	if file, err = f.Get(u.String(), steps.Limits{}); err == nil {
		engine.Warn(ctx, "checksums came over plain HTTP from "+u.Host+": they catch damage, but not tampering; use HTTPS, or set the *_checksum variables")
	}
	return file, err
}

func isPlainHTTP(err error) bool {
	failed, ok := errors.AsType[*steps.FetchError](err)
	return ok && failed.PlainHTTP
}

// FindChecksum returns the hash to fetch d by: the inventory's, the built-in one, or that of the first checksum file which lists it.
func FindChecksum(ctx context.Context, d spec.Download, f Fetcher) (Checksum, error) {
	switch {
	case d.Checksum != "":
		return Checksum{d.Checksum, fromInventory}, nil
	case d.BuiltInChecksum != "":
		return Checksum{d.BuiltInChecksum, "the publisher's, as built into spray"}, nil
	}
	var reasons []string
	advice := fmt.Sprintf("check the version, or set %s to \"sha256:HEX\"", d.ChecksumVar)
	for i, address := range d.ChecksumURLs {
		u, err := url.Parse(address)
		if err != nil {
			return Checksum{}, fmt.Errorf("the address of %s is malformed", d.Name) // it may hold a password
		}
		file, err := f.checksumFile(ctx, d, u, i+1 < len(d.ChecksumURLs))
		if failed := new(steps.FetchError); err != nil && !errors.As(err, &failed) {
			return Checksum{}, err
		}
		var algorithm, sum string
		if err == nil {
			algorithm, sum, err = release.ParseChecksum(file, d.ChecksumName)
		}
		if err == nil {
			return Checksum{algorithm + ":" + sum, "the one that " + u.Host + " gives"}, nil
		}
		if reasons = append(reasons, err.Error()); isPlainHTTP(err) && !d.AllowHTTPChecksum {
			advice = fmt.Sprintf("a hash over plain HTTP does not count, so set %s to \"sha256:HEX\", serve the mirror over HTTPS, or set %s: true",
				d.ChecksumVar, spec.AllowHTTPChecksums.Name)
		}
	}
	return Checksum{}, fmt.Errorf("found no checksum for %s %s, and nothing is installed unverified; %s\n%s", d.Name, d.Version, advice, strings.Join(reasons, "\n"))
}
