package inventory

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"

	"github.com/spray/spray/inventory/internal/jinja"
)

// ErrNeedsFacts is matched by the error of a template that uses a fact of a host whose facts are not known yet.
var ErrNeedsFacts = errors.New("the host's facts are not known yet")

// ErrUndefined is matched by the error of a template that uses a variable or key that is not set.
var ErrUndefined = jinja.ErrUndefined

// Origin is the place where something is defined.
type Origin struct {
	File string
	Line int
}

// commandLine is the origin of variables given with -e.
var commandLine = Origin{File: "-e"}

// String returns "file:line", the file alone when no line applies, or "-e".
func (o Origin) String() string {
	if o.Line == 0 {
		return o.File
	}
	return o.File + ":" + strconv.Itoa(o.Line)
}

func (o Origin) errorf(format string, args ...any) error {
	return &Error{Origin: o, Err: fmt.Errorf(format, args...)}
}

// wrap places err at o, unless it has a place already.
func (o Origin) wrap(err error) error {
	if _, placed := errors.AsType[*Error](err); placed || err == nil {
		return err
	}
	if path, ok := err.(*fs.PathError); ok && path.Path == o.File {
		err = path.Err
	}
	return &Error{Origin: o, Err: err}
}

// Error is a fault in an inventory, with its place.
type Error struct {
	Origin Origin
	Err    error
}

// Error returns the message, after the origin if there is one.
func (e *Error) Error() string {
	if e.Origin.File == "" {
		return e.Err.Error()
	}
	return e.Origin.String() + ": " + e.Err.Error()
}

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }
