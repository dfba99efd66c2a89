package connections

// BodyTime is BodyTimeout.
const BodyTime = BodyTimeout
