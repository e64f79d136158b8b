package store

// ChangeScheduleRequest belongs to FeatureSchedules.
type ChangeScheduleRequest struct{ _ [0]func() }

// SchedulesRequest belongs to FeatureSchedules.
type SchedulesRequest struct{ _ [0]func() }

// SchedulesResult is the reply to a SchedulesRequest.
type SchedulesResult struct{ _ struct{} }

// FireSchedulesRequest belongs to FeatureSchedules.
type FireSchedulesRequest struct{ _ [0]func() }
