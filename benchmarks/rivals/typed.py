"""HealthChain with its typed readers. It runs no model and keeps no log: its card counts the Observations."""

from healthchain.fhir.readers import convert_prefetch_to_fhir_objects
from healthchain.gateway import CDSHooksService, HealthChainAPI
from healthchain.models.responses.cdsresponse import Card, CDSResponse

hooks = CDSHooksService()


@hooks.hook("patient-view", id="any")
def hook(request):
    typed = convert_prefetch_to_fhir_objects({key: value for key, value in request.prefetch.items() if value})
    # A Bundle that it could not read stays a dict, and fails here.
    labs = [bundle for key, bundle in typed.items() if key.endswith("Labs")]
    values = [entry.resource.valueQuantity.value for bundle in labs for entry in bundle.entry]
    return CDSResponse(cards=[Card(summary=f"{len(values)} results", indicator="info", source={"label": "typed"})])


app = HealthChainAPI()
app.register_service(hooks, path="/cds")
