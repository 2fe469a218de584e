"""The HTTP gateway: a stateless layer over `Client`."""

from turnfleet.gateway.role import Gateway

__all__ = ["Gateway"]
