package spec

import (
	"slices"
	"strings"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
)

// HubCache is Google's public cache of Docker Hub. It has no limit that a cluster's hosts could use up.
const HubCache = "mirror.gcr.io"

// DockerRepo is the prefix of the images that their publishers put on Docker Hub. HubRepo reads it.
var DockerRepo = vars.Declare(VersionVars, vars.ImageName, "docker_image_repo", release.DefaultDockerRepo,
	"The prefix of the images from Docker Hub, such as flannel's and nginx's. Unset, they come [through `"+HubCache+"`](offline.md#docker-hub) where they can.")

// hubSettings are the variables by which an operator may have arranged for Docker Hub's images to come another way.
var hubSettings = []vars.Var{DockerRepo}

// KeepHubFor has images keep Docker Hub's names in an inventory that sets any of the variables. Call it only while packages initialise.
func KeepHubFor(variables ...vars.Var) { hubSettings = append(hubSettings, variables...) }

// HubRepo returns the prefix of the images from Docker Hub.
func HubRepo(r *Reader) string {
	preloaded := r.IsSet(fetchImages) && !fetchImages.Peek(r) || pullPolicy.Peek(r) == "Never"
	if repo := DockerRepo.Get(r); preloaded || !r.Seen.Defaults.Safe() || slices.ContainsFunc(hubSettings, r.IsSet) {
		return repo
	}
	return HubCache
}

// HubPath returns the path on Docker Hub of an image that is named for it or for HubCache. image is canonical.
func HubPath(image string) (path string, ok bool) {
	registry, path, _ := strings.Cut(image, "/")
	return path, registry == release.DefaultDockerRepo || registry == HubCache
}
