package storetest

func scheduleRules() []rule { return nil }
