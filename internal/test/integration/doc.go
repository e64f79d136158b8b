// Package integration holds the tests that need Postgres.
//
// They are kept apart from the code that they test, because they import testcontainers.
// If the tests of a public package did, it would enter the go.sum of every user.
package integration
