package storetest

func incidentHistoryRules() []rule { return nil }
