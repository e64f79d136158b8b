package storetest

func filterRules() []rule { return nil }
