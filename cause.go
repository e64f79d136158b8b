package sexton

// Cause is why a task is where it is, or what a [Problem] is about. Later releases may add causes.
type Cause string

// The causes that [Scheduler.Explain] gives.
const (
	CauseScheduled   Cause = "scheduled"    // its time has not come
	CauseRetrying    Cause = "retrying"     // it waits after an error
	CausePaused      Cause = "paused"       // its kind or queue is paused, or its kind is snoozed
	CauseNoWorker    Cause = "no_worker"    // no live worker handles its kind and queue
	CauseKeyLimit    Cause = "key_limit"    // other tasks with its key come first
	CauseGlobalLimit Cause = "global_limit" // as many of its kind are running as may
	CauseWorkersFull Cause = "workers_full" // no worker that could run it has room
	CauseSuspect     Cause = "suspect"      // it may be what crashed its workers, and waits its turn among such tasks
	CauseRateLimit   Cause = "rate_limit"   // its kind starts only so often
	CauseDue         Cause = "due"          // nothing holds it back
	CauseRunning     Cause = "running"      // a live worker has it
	CauseWorkerLost  Cause = "worker_lost"  // its worker is gone, and it will be recovered
	CauseDone        Cause = "done"
	CauseFailed      Cause = "failed"
	CauseCanceled    Cause = "canceled"
	CausePruned      Cause = "pruned" // it ended and was removed; the sentence says so if an operator deleted it

	CauseWaiting      Cause = "waiting"       // a step of its workflow waits for the clock, a signal or its children
	CauseTenantLimit  Cause = "tenant_limit"  // as many of its tenant's are running as may
	CauseTenantRate   Cause = "tenant_rate"   // its tenant's tasks start only so often
	CauseTenantTurn   Cause = "tenant_turn"   // the workers are full, and its tenant takes turns with the others
	CauseBatchFilling Cause = "batch_filling" // its batch waits for more tasks
	CauseAbandoned    Cause = "abandoned"     // it gave up its incident
	CauseDeleted      Cause = "deleted"       // an operator deleted or erased it, and its ID is free
)

// The causes that only a [Problem] has. It may also have CauseFailed, CauseRetrying,
// CauseNoWorker, CauseWorkerLost, CausePaused and CauseAbandoned.
const (
	CauseLag              Cause = "lag"               // tasks have been due for a minute or more
	CauseHeld             Cause = "held"              // tasks have waited that long for their key or their tenant
	CauseHalted           Cause = "halted"            // the tasks of incidents failed or were canceled
	CauseRepeating        Cause = "repeating"         // a watch compensates the same rows again and again
	CauseScanFailing      Cause = "scan_failing"      // a watch's last scan failed
	CauseWatchSilent      Cause = "watch_silent"      // a watch has finished no scan for too long
	CauseScheduleOrphaned Cause = "schedule_orphaned" // no live process has the schedule
)
