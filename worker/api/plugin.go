package api

import "millrace/connectors"

// Plugin is Kafka Connect's description of a connector class.
type Plugin struct {
	Class   string `json:"class"`
	Type    string `json:"type"`
	Version string `json:"version"`
}

// KeyDefinition is Kafka Connect's description of a config key.
type KeyDefinition struct {
	Name          string          `json:"name"`
	Type          connectors.Type `json:"type"`
	Required      bool            `json:"required"`
	Default       *string         `json:"default_value"`
	Importance    string          `json:"importance"`
	Documentation string          `json:"documentation"`
	Group         string          `json:"group"`
	Width         string          `json:"width"`
	DisplayName   string          `json:"display_name"`
	Dependents    []string        `json:"dependents"`
	// Order and OrderInGroup are the same number, for which releases of Kafka Connect have different names.
	Order        int `json:"order"`
	OrderInGroup int `json:"order_in_group"`
}

// Validation is the reply to a plugin's validate route.
type Validation struct {
	Name       string         `json:"name"`
	ErrorCount int            `json:"error_count"`
	Groups     []string       `json:"groups"`
	Configs    []ValidatedKey `json:"configs"`
}

// ValidatedKey is one key of a Validation.
type ValidatedKey struct {
	Definition KeyDefinition  `json:"definition"`
	Value      ValidatedValue `json:"value"`
}

// ValidatedValue is the value of a key, with what is wrong with it.
type ValidatedValue struct {
	Name        string   `json:"name"`
	Value       *string  `json:"value"`
	Recommended []string `json:"recommended_values"`
	Errors      []string `json:"errors"`
	Visible     bool     `json:"visible"`
}
