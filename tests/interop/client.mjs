// Medplum as a CDS Hooks client: it discovers the services, fills their prefetch from a FHIR server, and calls them.
// usage: node client.mjs FHIR_URL CDS_URL PATIENT_ID...   prints {patient: {service: {prefetched, fetched}}}
import { buildCdsRequest, MedplumClient } from '@medplum/core';

const [fhirServer, cds, ...patients] = process.argv.slice(2);
const medplum = new MedplumClient({ baseUrl: `${fhirServer}/`, fhirUrlPath: '.', cdsServicesUrl: `${cds}/cds-services` });
const user = { resourceType: 'Practitioner', id: 'd1' };
const fhirAuthorization = { access_token: 'unused', token_type: 'Bearer', expires_in: 60, scope: 'user/*.read', subject: 'labcue' };

const { services } = await medplum.getCdsServices();
const answers = {};
for (const patientId of patients) {
  answers[patientId] = {};
  for (const service of services.filter(({ hook }) => hook === 'patient-view')) {
    const request = await buildCdsRequest(medplum, user, service, { userId: 'Practitioner/d1', patientId });
    answers[patientId][service.id] = {
      prefetched: (await medplum.callCdsService(service.id, request)).cards,
      fetched: (await medplum.callCdsService(service.id, { ...request, prefetch: undefined, fhirServer, fhirAuthorization })).cards,
    };
  }
}
console.log(JSON.stringify(answers));
