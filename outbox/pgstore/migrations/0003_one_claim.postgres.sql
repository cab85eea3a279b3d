-- These are the functions by which earlier versions claim, and those whose signatures
-- change. A worker that was left running through the upgrade now fails, and takes nothing.
DROP FUNCTION IF EXISTS outbox_claim, outbox_take, outbox_unpark, outbox_pick, outbox_sweep, outbox_due;
