package postgres

import "github.com/sexton/sexton/store"

// Features implements [store.Store].
func (*Store) Features() store.Features {
	return store.FeatureSafeguards | store.FeatureOperations | store.FeatureIncidentHistory | store.FeatureSchedules |
		store.FeatureWorkflows | store.FeatureTenants | store.FeatureBatches
}
