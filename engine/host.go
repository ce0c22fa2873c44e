package engine

import (
	"context"
	"io"
	"io/fs"
	"net"
)

// Observer looks at a host and changes nothing. Calls to Read and Stat that are
// made at about the same time share one command on the host.
// A node without a host gets an Observer whose methods fail.
type Observer interface {
	Name() string
	// Query runs a script that changes nothing, and returns its standard output.
	// A non-zero status is an *ExitError.
	Query(ctx context.Context, cmd Command) (string, error)
	// Read returns small files with their content, by absolute path. Absent ones
	// are left out. It neither follows a final symbolic link nor descends into directories.
	Read(ctx context.Context, paths ...string) (map[string]File, error)
	// Stat returns a stamp for each of the files that exist.
	Stat(ctx context.Context, paths ...string) (map[string]Stamp, error)
	// Download streams a file of any size.
	Download(ctx context.Context, path string, w io.Writer) error
	// Dial opens a TCP connection from the host.
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// Target is a host that may be changed.
type Target interface {
	Observer
	// Run is Query for a script that changes something.
	Run(ctx context.Context, cmd Command) (string, error)
	// Upload streams r into path, which it creates with mode 0600 or truncates.
	Upload(ctx context.Context, path string, r io.Reader) error
}

// File is a file, directory or symbolic link as it is on a host.
type File struct {
	Content []byte
	Mode    fs.FileMode // permissions and type
	UID     int
	Link    string // where a symbolic link points
}

// Stamp identifies a large file without reading it. It survives a rename.
// Its form is that of `stat -L -c StampFormat`.
type Stamp string

// StampFormat gives size, mode, inode and modification time.
const StampFormat = "%s:%a:%i:%.9Y"
