from controlplane.dispatch.courier import Combine, Deliver, Receipt
from controlplane.dispatch.courier.combine import combine
from controlplane.dispatch.courier.deliver import deliver
from controlplane.system.helper import serve


def handle(request: Deliver | Combine) -> Receipt:
    return deliver(request) if isinstance(request, Deliver) else combine(request)


serve(Deliver | Combine, handle)
