"""Forecasts which ops of each run Huawei's adapter would leave on the host. docs/placement.md has the rules."""
