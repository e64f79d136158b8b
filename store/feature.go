package store

import (
	"context"
	"errors"
	"fmt"
)

// Features is a set of the optional parts of the contract. A call, a field or a rule that belongs to one says so.
//
// A Store that ignored a field would run a task wrongly. So Sexton sets such a field, or makes such a call,
// only if the Store declares its feature. Otherwise the host gets an error that matches [errors.ErrUnsupported].
type Features uint64

// The features.
const (
	// FeatureSafeguards is the rules that keep one use from harming another, or an operator's
	// action from getting round a guard. It also brings Record for progress and checkpoints.
	FeatureSafeguards Features = 1 << iota
	// FeatureOperations is rescheduling, counting, erasing, finer filters and counts, and the record of operators' actions.
	FeatureOperations
	// FeatureIncidentHistory is the history of each incident, which outlives the incident's tasks.
	FeatureIncidentHistory
	// FeatureSchedules is schedules that are stored, and not declared by a process.
	FeatureSchedules
	// FeatureWorkflows is steps, waits, signals, children and undo.
	FeatureWorkflows
	// FeatureTenants is turns, limits and rates for tenants.
	FeatureTenants
	// FeatureBatches is claiming and completing tasks in batches.
	FeatureBatches
)

// Has reports whether f includes all of the wanted features.
func (f Features) Has(wanted Features) bool { return f&wanted == wanted }

// Base is embedded by every backend. It declares no features, and its other methods return
// [errors.ErrUnsupported], so that a backend still compiles when Store gains a method.
type Base struct {
	// One level down, these methods never clash with those of another type that is embedded beside Base.
	fallbacks
}

type fallbacks struct{}

func (fallbacks) embedsBase() {} //nolint:unused // Backends in other packages need it to be Stores.

func unsupported(method string) error {
	return fmt.Errorf("%w: the Store has no %s", errors.ErrUnsupported, method)
}

// Features implements [Store].
func (fallbacks) Features() Features { return 0 }

// Record implements [Store].
func (fallbacks) Record(context.Context, RecordRequest) ([]Recorded, error) {
	return nil, unsupported("Record")
}

// Spawn implements [Store].
func (fallbacks) Spawn(context.Context, SpawnRequest) error {
	return unsupported("Spawn")
}

// Signal implements [Store].
func (fallbacks) Signal(context.Context, SignalRequest) error {
	return unsupported("Signal")
}

// Steps implements [Store].
func (fallbacks) Steps(context.Context, StepsRequest) (StepsResult, error) {
	return StepsResult{}, unsupported("Steps")
}

// Count implements [Store].
func (fallbacks) Count(context.Context, ListRequest) (int64, error) {
	return 0, unsupported("Count")
}

// Erase implements [Store].
func (fallbacks) Erase(context.Context, EraseRequest) (EraseResult, error) {
	return EraseResult{}, unsupported("Erase")
}

// Operations implements [Store].
func (fallbacks) Operations(context.Context, OperationsRequest) ([]Operation, error) {
	return nil, unsupported("Operations")
}

// States implements [Store].
func (fallbacks) States(context.Context, StatesRequest) (StatesResult, error) {
	return StatesResult{}, unsupported("States")
}

// ClearIncidents implements [Store].
func (fallbacks) ClearIncidents(context.Context, ClearIncidentsRequest) (int, error) {
	return 0, unsupported("ClearIncidents")
}

// ChangeSchedule implements [Store].
func (fallbacks) ChangeSchedule(context.Context, ChangeScheduleRequest) error {
	return unsupported("ChangeSchedule")
}

// Schedules implements [Store].
func (fallbacks) Schedules(context.Context, SchedulesRequest) (SchedulesResult, error) {
	return SchedulesResult{}, unsupported("Schedules")
}

// FireSchedules implements [Store].
func (fallbacks) FireSchedules(context.Context, FireSchedulesRequest) (int, error) {
	return 0, unsupported("FireSchedules")
}
