// Package real takes the hosts of $SPRAY_INVENTORY through a cluster's life with bin/spray, and leaves them reset.
// It needs the build tag real (make e2e-real), and reaches the hosts only through spray. docs/testing.md has its settings.
package real
