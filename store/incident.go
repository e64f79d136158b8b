package store

import "time"

// IncidentStatus is where an incident stands.
type IncidentStatus string

// The statuses of an incident.
const (
	// IncidentOpen is being worked on by its task.
	IncidentOpen IncidentStatus = "open"
	// IncidentCompensated had a task that ended done. If its row is found again, it goes on with the calls that it has left.
	IncidentCompensated IncidentStatus = "compensated"
	// IncidentResolved had a row that the host declared healthy. If that is found again, it is a new incident.
	IncidentResolved IncidentStatus = "resolved"
	// IncidentAbandoned was given up. It stays so until its row recovers or an operator reopens it.
	IncidentAbandoned IncidentStatus = "abandoned"
	// IncidentHalted had a task that failed or was canceled. It stays so until its row
	// recovers, or an operator reopens it or retries the task.
	IncidentHalted IncidentStatus = "halted"
)

// Incident is one spell in which a row of the host's is stuck. A watch has at most one for each key.
type Incident struct {
	_      struct{}
	Watch  string
	Key    string
	Status IncidentStatus
	// TaskID and Payload are those of its latest task.
	TaskID  string
	Payload []byte
	// Calls counts the starts of compensation, of which Budget are allowed.
	Calls    int
	Budget   int
	OpenedAt time.Time
	SeenAt   time.Time // when its row was last found stuck
	// EndedAt is when a review first saw that its task had ended, or zero.
	EndedAt time.Time
}

// Finding is a stuck row, and the task that would deal with it. The task's ID is new.
type Finding struct {
	_    struct{}
	Key  string
	Task NewTask
}

// OpenIncidentsRequest deals with each finding by the incident that its key has:
//   - none: a new incident opens;
//   - resolved, with an EndedAt that is set and not after ReadAt: a new incident opens in its place;
//   - compensated, with such an EndedAt: it is open again, and keeps its Calls, Budget and OpenedAt;
//   - any other: nothing but its SeenAt changes.
//
// In the first three cases the finding's task is enqueued, and becomes the incident's.
// In all of them SeenAt becomes now. No two findings have the same key.
type OpenIncidentsRequest struct {
	_        [0]func()
	Watch    string
	Findings []Finding
	Budget   int
	// ReadAt is a time on the Store's clock from before the rows were read.
	ReadAt time.Time
	// Reopen opens a new incident in place of any whose task is neither pending nor running.
	Reopen bool
	// Fence, if its Name is set, must be the name and token of a lease that has not ended, or the error is ErrLeaseLost.
	Fence Lease
}

// IncidentStep is a move that an incident's task makes.
type IncidentStep string

// The steps of an incident. An abandoned incident ignores all of them.
const (
	// StepBegin starts an attempt: the incident is open, whatever it was.
	StepBegin IncidentStep = "begin"
	// StepCall adds one to Calls. It is ErrLeaseLost if Calls has reached Budget.
	StepCall IncidentStep = "call"
	// StepResolve makes the incident resolved.
	StepResolve IncidentStep = "resolve"
	// StepAbandon makes the incident abandoned, and adds an AlertIncidentAbandoned.
	StepAbandon IncidentStep = "abandon"
)

// StepIncidentRequest applies a step, and clears the incident's EndedAt, even if it is abandoned.
// The error is ErrLeaseLost if the hold is gone, or else ErrNotFound unless the held task is the incident's latest.
type StepIncidentRequest struct {
	_     [0]func()
	Watch string
	Key   string
	Hold  Hold
	Step  IncidentStep
	Error string // for the alert
}

// ReviewIncidentsRequest first sets EndedAt to now for each incident of the watch that has none and
// whose task is neither pending nor running. An open one becomes halted if its task is failed or canceled,
// and otherwise compensated.
//
// It then removes each incident that has an EndedAt, if that is not after Forget and its SeenAt
// is before Forget, unless its task is pending or running again.
type ReviewIncidentsRequest struct {
	_      [0]func()
	Watch  string
	Forget time.Time // zero forgets nothing
}

// Review is the reply to a ReviewIncidentsRequest.
type Review struct {
	_ [0]func()
	// At is no earlier than any EndedAt that the review set.
	At time.Time
}

// IncidentsRequest selects up to Limit incidents of a watch. Any other empty field selects everything.
type IncidentsRequest struct {
	_      [0]func()
	Watch  string
	Key    string
	Status IncidentStatus
	// After selects incidents with a greater key.
	After string
	Limit int
}

// IncidentCount is one watch's incidents in numbers.
type IncidentCount struct {
	_     struct{}
	Watch string
	// Current counts the stored incidents by status. It leaves out statuses that have none, and is never nil.
	Current map[IncidentStatus]int64
	// Opened and Abandoned count all that ever were. Going on after compensated is no new incident.
	Opened    int64
	Abandoned int64
}

// ChangeIncidentRequest belongs to FeatureIncidentHistory.
type ChangeIncidentRequest struct{ _ [0]func() }
