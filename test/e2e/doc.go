// Package e2e tests bin/spray from the outside, on the hosts of bin/lab. It needs root.
//
// The build tag e2e selects CI's set (make e2e), and long adds the rest (make e2e-all). Each test has
// a lab of its own in $LAB_DIR, and is a chain of subtests that stops at the first failure.
//
// With E2E_KEEP=1 a test that fails leaves its lab up. With E2E_REUSE=1 a test takes its lab as it
// finds it and leaves it up, so that -run can repeat some of its subtests.
package e2e
