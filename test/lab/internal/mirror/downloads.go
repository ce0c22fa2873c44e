package mirror

import (
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path"
	"strings"
	"time"
)

const (
	// AptPath is where the hosts' package repository lies.
	AptPath = "/apt"

	githubPrefix = "/github.com/"
	assetPrefix  = "/release-assets/"
)

// DownloadHandler serves the files under the directory own, and else the catalog's. Like GitHub, it
// answers for a release's file with a redirect.
func (c *Catalog) DownloadHandler(own string) http.Handler {
	return readOnly(func(w http.ResponseWriter, r *http.Request) {
		name := path.Clean("/" + r.URL.Path)
		asset, redirected := strings.CutPrefix(name, assetPrefix)
		if redirected {
			name = githubPrefix + asset
		}
		content, ok := c.Downloads[name]
		if info, err := os.Stat(own + name); err == nil && info.Mode().IsRegular() {
			content, ok = Content{Path: own + name}, true
		}
		switch rest, github := strings.CutPrefix(name, githubPrefix); {
		case !ok:
			http.NotFound(w, r)
		case github && !redirected:
			http.Redirect(w, r, "http://"+r.Host+assetPrefix+rest+"?response-content-type=application%2Foctet-stream", http.StatusFound)
		default:
			content.serve(w, r, "application/octet-stream")
		}
	})
}

func (c Content) serve(w http.ResponseWriter, r *http.Request, contentType string) {
	w.Header().Set("Content-Type", contentType)
	if c.Path == "" {
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(c.Text))
		return
	}
	f, err := os.Open(c.Path)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer func() { _ = f.Close() }()
	http.ServeContent(w, r, "", time.Time{}, f)
}

func readOnly(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "the lab's mirror is read-only", http.StatusMethodNotAllowed)
			return
		}
		next(w, r)
	}
}

// Logged writes one line per request: client, method, address and status. The line precedes the
// answer, so a client that has its answer finds it in the log.
func Logged(next http.Handler, logger *log.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client, _, _ := net.SplitHostPort(r.RemoteAddr)
		next.ServeHTTP(statusLogger{w, func(status int) {
			logger.Println(client, r.Method, r.URL.RequestURI(), status)
		}}, r)
	})
}

// statusLogger relies on the handlers here, which all set a status before they write.
type statusLogger struct {
	http.ResponseWriter
	log func(status int)
}

func (s statusLogger) WriteHeader(status int) {
	s.log(status)
	s.ResponseWriter.WriteHeader(status)
}

// ReadFrom keeps sendfile within reach.
func (s statusLogger) ReadFrom(r io.Reader) (int64, error) { return io.Copy(s.ResponseWriter, r) }
