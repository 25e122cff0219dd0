package audit

// What the log keeps in the data folder, and a backup treats apart.
const (
	Folder   = "audit"
	TurnFile = "audit.turn"
)
