// Package release holds the tests that guard what a release has promised: its exported
// API, its dependencies, its stored format, and the truth of its manual.
package release
