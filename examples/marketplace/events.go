package main

import "github.com/patrolsync/patrolsync/outbox/event"

// Order is the data of order_created.
type Order struct {
	Vendor string `json:"vendor"`
	Cents  int    `json:"cents"`
}

// Change is the data of an event that moves something from one state to another.
type Change struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Payment is the data of an event that moves money.
type Payment struct {
	Cents int `json:"cents"`
}

// Link is the data of an event that points to something kept elsewhere.
type Link struct {
	URL string `json:"url"`
}

var (
	catalog = event.NewCatalog("publish")

	vendorOrder   = catalog.Aggregate("vendor_order")
	checkoutGroup = catalog.Aggregate("checkout_group")
	license       = catalog.Aggregate("license")
	vendorStore   = catalog.Aggregate("store")
	media         = catalog.Aggregate("media")
	ledgerEvent   = catalog.Aggregate("ledger_event")
	notification  = catalog.Aggregate("notification")
	ad            = catalog.Aggregate("ad")
)

// The marketplace's events. Producers and consumers would import these from one package.
var (
	OrderCreated          = event.Declare[Order](vendorOrder, "order_created", 1)
	OrderStateChanged     = event.Declare[Change](vendorOrder, "order_state_changed", 1)
	LineItemStateChanged  = event.Declare[Change](vendorOrder, "line_item_state_changed", 1)
	OrderExpired          = event.Declare[struct{}](vendorOrder, "order_expired", 1)
	OrderCanceled         = event.Declare[struct{}](vendorOrder, "order_canceled", 1)
	ReservationReleased   = event.Declare[struct{}](checkoutGroup, "reservation_released", 1)
	LicenseStatusChanged  = event.Declare[Change](license, "license_status_changed", 1)
	MediaUploaded         = event.Declare[Link](media, "media_uploaded", 1)
	PaymentSettled        = event.Declare[Payment](ledgerEvent, "payment_settled", 1)
	CashCollected         = event.Declare[Payment](ledgerEvent, "cash_collected", 1)
	VendorPayoutRecorded  = event.Declare[Payment](vendorStore, "vendor_payout_recorded", 1)
	NotificationRequested = event.Declare[Link](notification, "notification_requested", 1)
	AdCreated             = event.Declare[Link](ad, "ad_created", 1)
	AdUpdated             = event.Declare[Link](ad, "ad_updated", 1)
	AdPaused              = event.Declare[struct{}](ad, "ad_paused", 1)
	AdActivated           = event.Declare[struct{}](ad, "ad_activated", 1)
	AdExpired             = event.Declare[struct{}](ad, "ad_expired", 1)
	AdDailyRollupReady    = event.Declare[Link](ad, "ad_daily_rollup_ready", 1)
)
