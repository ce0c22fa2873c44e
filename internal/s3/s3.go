// Package s3 reaches the bucket that backups go to, from the operator's machine.
package s3

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Scheme begins the address of an object.
const Scheme = "s3://"

// Server is an S3 server, and the login to it.
type Server struct {
	// Endpoint is its URL. Buckets are addressed by path.
	Endpoint, Region     string
	AccessKey, SecretKey string
	// CA is trusted besides the machine's own, in PEM.
	CA []byte
}

// Place is an object, or a folder of them.
type Place struct{ Bucket, Key string }

var bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)

// Parse reads s3://BUCKET/KEY.
func Parse(address string) (Place, error) {
	rest, ok := strings.CutPrefix(address, Scheme)
	bucket, key, _ := strings.Cut(rest, "/")
	if !ok || !bucketName.MatchString(bucket) {
		return Place{}, fmt.Errorf("%s has no bucket's name; write s3://BUCKET/KEY", address)
	}
	return Place{bucket, key}, nil
}

func (p Place) String() string { return Scheme + p.Bucket + "/" + p.Key }

// IsFolder reports whether the place is a whole bucket, or ends in a slash.
func (p Place) IsFolder() bool { return p.Key == "" || strings.HasSuffix(p.Key, "/") }

// Client talks to one Server.
type Client struct {
	api      *minio.Client
	endpoint string
}

// Connect returns a client. Without a login of its own, the Server gets that of AWS's environment variables.
func (s Server) Connect() (*Client, error) {
	login := credentials.NewStaticV4(s.AccessKey, s.SecretKey, "")
	if s.AccessKey == "" {
		key, secret := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY")
		if key == "" || secret == "" {
			return nil, errors.New("there is no login to S3; set etcd_backup_s3_access_key and etcd_backup_s3_secret_key, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the environment")
		}
		login = credentials.NewStaticV4(key, secret, os.Getenv("AWS_SESSION_TOKEN"))
	}
	endpoint, err := url.Parse(s.Endpoint)
	if err != nil {
		return nil, err
	}
	secure := endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	if secure && s.CA != nil {
		system, _ := x509.SystemCertPool() // nil on a machine without any
		transport.TLSClientConfig.RootCAs = cmp.Or(system, x509.NewCertPool())
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(s.CA)
	}
	api, err := minio.New(endpoint.Host, &minio.Options{Creds: login, Secure: secure, Region: s.Region, Transport: transport, BucketLookup: minio.BucketLookupPath, MaxRetries: 4})
	return &Client{api, s.Endpoint}, err
}

func (c *Client) failure(p Place, err error) error {
	if err == nil {
		return nil
	}
	if code := minio.ToErrorResponse(err).Code; code != "" {
		return fmt.Errorf("%s at %s: %s: %w", p, c.endpoint, code, err)
	}
	return fmt.Errorf("%s at %s: %w", p, c.endpoint, err)
}

// Exists reports whether there is such an object.
func (c *Client) Exists(ctx context.Context, p Place) (bool, error) {
	_, err := c.api.StatObject(ctx, p.Bucket, p.Key, minio.StatObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return false, nil
	}
	return err == nil, c.failure(p, err)
}

// Put stores an object. The server checks it against its hash.
func (c *Client) Put(ctx context.Context, p Place, content *io.SectionReader) error {
	_, err := c.api.PutObject(ctx, p.Bucket, p.Key, content, content.Size(), minio.PutObjectOptions{SendContentMd5: true, DisableContentSha256: true})
	return c.failure(p, err)
}

// Get opens an object. The caller closes it.
func (c *Client) Get(ctx context.Context, p Place) (io.ReadCloser, error) {
	content, _, _, err := minio.Core{Client: c.api}.GetObject(ctx, p.Bucket, p.Key, minio.GetObjectOptions{})
	return content, c.failure(p, err)
}

// Object is an entry of a listing.
type Object struct {
	Place
	Size int64
	Time time.Time
}

// List returns all objects below a folder.
func (c *Client) List(ctx context.Context, folder Place) (all []Object, _ error) {
	if !folder.IsFolder() {
		folder.Key += "/"
	}
	for o := range c.api.ListObjectsIter(ctx, folder.Bucket, minio.ListObjectsOptions{Prefix: folder.Key, Recursive: true}) {
		if o.Err != nil {
			return nil, c.failure(folder, o.Err)
		}
		if place := (Place{folder.Bucket, o.Key}); !place.IsFolder() {
			all = append(all, Object{place, o.Size, o.LastModified})
		}
	}
	return all, nil
}
