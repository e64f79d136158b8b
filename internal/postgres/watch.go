package postgres

// watchState lets the calls of watches and schedules share commits.
type watchState struct{}
