package sexton

import (
	"context"
	"fmt"
)

// Wait returns a task once it is done, failed or canceled, in whichever process it runs. The
// error is nil in all three cases: look at its State.
//
// All the Waits of a scheduler share one poll, twice in each PollInterval at the slowest, which reads no payloads.
// They outlive errors of the Store, unless those go on for five minutes.
func (s *Scheduler) Wait(ctx context.Context, id string) (TaskInfo, error) {
	if err := checkLookup(id); err != nil {
		return TaskInfo{}, err
	}
	task, err := s.waits.Until(ctx, s.store, s.poll/2, id)
	if err != nil {
		return task, fmt.Errorf("%w (task %q)", err, id)
	}
	return task, nil
}
