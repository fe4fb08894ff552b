openapi: 3.1.0
info: {title: Vendors, version: "1"}
security: [{oauth: []}]
paths:
  /vendors/{tax_id}:
    get:
      operationId: getVendor
      summary: Gives a vendor's name and bank account.
      parameters:
        - {name: tax_id, in: path, required: true, schema: {type: string}}
      responses:
        "200":
          description: The vendor.
          content:
            application/json:
              schema:
                type: object
                properties: {name: {type: string}, iban: {type: string}}
        "404": {description: No vendor has this tax id.}
components:
  securitySchemes:
    oauth:
      type: oauth2
      flows:
        clientCredentials: {tokenUrl: /erp/token, scopes: {}}
