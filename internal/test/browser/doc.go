// Package browser tests the dashboard in headless Chromium, and times it on Postgres.
// It is apart from the dashboard so that chromedp and testcontainers stay out of users' go.sum.
package browser
