package etcd

import (
	"cmp"
	_ "embed"
	neturl "net/url"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/s3"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/preinstall"
)

var (
	publicKey = vars.TextWhere("a public key that begins with age1, ssh-ed25519 or ssh-rsa", func(key string) bool {
		_, err := backup.ParseRecipients(key)
		return err == nil && !strings.Contains(key, "\n")
	})
	folderAddress = vars.Matching("s3://BUCKET or s3://BUCKET/FOLDER, of letters, digits and ._-", `s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[\w-][\w.-]*)*/?`)
	serverAddress = vars.Matching("a URL without a path, such as https://s3.example.com:9000", `https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?/?`)

	backupRecipients = vars.Declare(spec.BackupVars, vars.ListOf("a list of public keys of age or SSH", publicKey), "etcd_backup_recipients", "",
		"The public keys for which [backups are encrypted](backup.md#encrypt-backups), with age. The etcd hosts get the package `age`.")
	s3Folder = vars.Declare(spec.BackupVars, folderAddress, "etcd_backup_s3_url", "",
		"The folder in S3 to which each scheduled backup is [uploaded](backup.md#send-backups-to-s3). It needs `etcd_backup_recipients`.")
	s3Endpoint = vars.Declare(spec.BackupVars, serverAddress, "etcd_backup_s3_endpoint", "", "The S3 server for backups. The default is Amazon's, in `etcd_backup_s3_region`.")
	s3Region   = vars.Declare(spec.BackupVars, vars.Matching("a region such as eu-west-1", `[\w-]+`), "etcd_backup_s3_region", "us-east-1", "The region of the backups' bucket.")
	s3Access   = vars.Declare(spec.BackupVars, vars.Matching("an access key", `[\w+=.@-]+`), "etcd_backup_s3_access_key", "", "The ID of the access key for the backups' bucket.")
	s3Secret   = vars.Declare(spec.BackupVars, vars.Password, "etcd_backup_s3_secret_key", "", "The secret of the access key for the backups' bucket.").Hidden()
	s3CA       = vars.Declare(spec.BackupVars, vars.Certificate, "etcd_backup_s3_ca_cert", "", "The CA of the S3 server for backups, if it is a private one.")
	s3Kept     = vars.Declare(spec.BackupVars, vars.Count, "etcd_backup_s3_count", "30", "How many of each host's scheduled backups stay in S3. With 0, the hosts delete none.")
)

// Offsite says how a host's backups are encrypted, and where they go.
type Offsite struct {
	Recipients []string
	Server     s3.Server
	// Folder has no bucket unless the schedule uploads. Kept is how many of the host's backups stay there, or 0 for all.
	Folder s3.Place
	Kept   int
}

// Uploads reports whether the schedule sends backups to S3.
func (o Offsite) Uploads() bool { return o.Folder.Bucket != "" }

func readOffsite(r *spec.Reader, scheduled bool) Offsite {
	o := Offsite{Recipients: backupRecipients.Get(r), Kept: s3Kept.Get(r)}
	o.Server = s3.Server{Region: s3Region.Get(r), AccessKey: s3Access.Get(r), SecretKey: s3Secret.Get(r), CA: s3CA.Get(r)}
	o.Server.Endpoint = strings.TrimSuffix(s3Endpoint.Or(r, "https://s3."+o.Server.Region+".amazonaws.com"), "/")
	o.Folder, _ = s3.Parse(strings.TrimSuffix(s3Folder.Get(r), "/") + "/") // its kind has checked it
	for _, v := range []vars.Var{backupRecipients, s3Folder, s3Endpoint, s3Region, s3Access, s3Secret, s3CA} {
		if r.Mentions(v) && r.Static && r.Setting(v).Waits {
			r.Add(r.Problems, r.At(v, "needs a host's facts, but a backup must be found when no host is left", "give it a value that needs none"))
		}
	}
	switch {
	case (o.Server.AccessKey == "") != (o.Server.SecretKey == ""):
		r.Refuse("is half of the login to S3", "set both etcd_backup_s3_access_key and etcd_backup_s3_secret_key", s3Access, s3Secret)
	case !o.Uploads():
	case len(o.Recipients) == 0:
		r.Refuse("would send the cluster's keys to S3 unencrypted", "set etcd_backup_recipients to the public key that age-keygen prints", s3Folder, backupRecipients)
	case scheduled && o.Server.AccessKey == "":
		r.Refuse("needs a login with which the etcd hosts can upload", "set etcd_backup_s3_access_key and etcd_backup_s3_secret_key", s3Folder, s3Access, s3Secret)
	}
	return o
}

// OffsiteOf returns the settings that the operator's machine goes by: those of the first etcd host that uploads, or else that encrypts.
func OffsiteOf(c *spec.Cluster) (o Offsite) {
	for i, h := range c.EtcdHosts() {
		if own := Of(h).Offsite; i == 0 || own.Uploads() && !o.Uploads() || len(o.Recipients) == 0 && len(own.Recipients) > 0 {
			o = own
		}
	}
	return o
}

const (
	// uploadDir holds what the schedule needs to upload, and why its last upload failed.
	uploadDir    = steps.StateDir + "/backup-s3"
	uploadScript = uploadDir + "/upload.sh"
	uploadFailed = uploadDir + "/failed"
)

//go:embed upload.sh
var uploadText string

// offsiteNeeds returns the packages with which a host encrypts and uploads its backups.
func offsiteNeeds(h *spec.Host) (needs []steps.Requirement) {
	if len(Of(h).Offsite.Recipients) > 0 {
		needs = append(needs, steps.Program("age", "age", "age"))
	}
	if Of(h).Offsite.Uploads() {
		needs = append(needs, steps.Program("curl", "curl", "curl"))
	}
	return needs
}

func offsitePackages(h *spec.Host) engine.Step {
	if needs := offsiteNeeds(h); needs != nil {
		return preinstall.Install(h, needs...)
	}
	return steps.Group{}
}

// Packages names what a member's backups need.
func (Role) Packages(_ *spec.Cluster, h *spec.Host) []steps.Requirement { return offsiteNeeds(h) }

// uploadFiles returns the step that gives a host the means to upload, or takes them away.
func uploadFiles(h *spec.Host) engine.Step {
	o := Of(h).Offsite
	if !o.Uploads() {
		return steps.Purge{Paths: []string{uploadDir}}
	}
	const login, ownCA = uploadDir + "/login", uploadDir + "/ca.pem"
	endpoint, _ := neturl.Parse(o.Server.Endpoint) // its kind has checked it
	settings := engine.Sh(`# Written by spray, from the inventory.
endpoint=%s server=%s region=%s ca=%s
bucket=%s folder=%s host=%s kept=%s
. %s
`, o.Server.Endpoint, endpoint.Host, o.Server.Region, cmp.Or(vars.If(o.Server.CA != nil, ownCA, ""), h.Proxy.CAFile),
		o.Folder.Bucket, o.Folder.Key, h.NodeName, strconv.Itoa(o.Kept), login)
	secrets := engine.Sh("access=%s secret=%s\nexport http_proxy=%s https_proxy=%s no_proxy=%s\n", o.Server.AccessKey, o.Server.SecretKey, h.Proxy.HTTP, h.Proxy.HTTPS, h.Proxy.NoProxy)
	files := steps.Files{{Path: login, Content: []byte(secrets.Script), Secret: true}, {Path: uploadScript, Content: []byte(settings.Script + uploadText)}}
	if o.Server.CA != nil {
		files = append(files, steps.File{Path: ownCA, Content: o.Server.CA})
	}
	return files
}
